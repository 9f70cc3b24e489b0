"""Looking changes nothing, frees everything, and never breaks a cell."""

import pytest

from tests.conftest import IMPORTS
from tests.shell import Shell

MODEL = """
keras.utils.set_random_seed(0)
x, y = np.random.rand(16, 3).astype("float32"), np.random.rand(16, 2).astype("float32")
def network():
    layers = keras.layers
    return keras.Sequential([keras.Input([3]), layers.Dense(4, "tanh"), layers.Dropout(0.2), layers.Dense(2)])
def bits(values):
    return [np.asarray(value).tobytes() for value in tf.nest.flatten(values)]
"""
FIT = """
model = network()
model.compile("adam", "mse", {})
model.fit(x, y, batch_size=4, epochs=2, verbose=0)
look()
result = bits([model.get_weights(), tf.random.normal([2]), np.random.rand()])
"""
SAME = {
    "fit": FIT.format("jit_compile=False"),
    "eager fit": FIT.format("run_eagerly=True"),
    "XLA": FIT.format("jit_compile=True"),
    "tf.data with threads": """
        def scaled(row):
            return tf.py_function(lambda r: r * 2.0, [row], tf.float32) + tf.numpy_function(np.sin, [row], tf.float32)
        rows = tf.data.Dataset.from_tensor_slices(x).shuffle(8).map(scaled, num_parallel_calls=3).prefetch(2)
        result = bits(list(rows))
    """,
    "two replicas": """
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        with strategy.scope():
            w = tf.Variable([1.0, 2.0])
        def step():
            with tf.GradientTape() as tape:
                loss = tf.sin(w * (1.0 + tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.float32)))
            return tape.gradient(loss, w)
        runs = strategy.run(step), tf.function(lambda: strategy.run(step))()
        look()
        result = bits([strategy.reduce("SUM", run, None) for run in runs])
    """,
    "saving and loading": """
        import re
        from tensorflow.core.protobuf import saved_model_pb2
        model = network()
        model.compile("adam", "mse")
        model.fit(x, y, verbose=0)
        look()
        model.save("model.keras")
        model.export("exported", verbose=False)
        saved = saved_model_pb2.SavedModel.FromString(open("exported/saved_model.pb", "rb").read())
        functions = saved.meta_graphs[0].graph_def.library.function
        loaded = tf.saved_model.load("exported")
        result = (
            sorted((re.sub(r"\\d+$", "", f.signature.name), [node.op for node in f.node_def]) for f in functions),
            bits([keras.models.load_model("model.keras")(x), loaded.serve(x)]),
        )
    """,
    "a built graph": """
        tf.compat.v1.disable_control_flow_v2()
        with tf.Graph().as_default() as graph:
            w = tf.Variable([1.0, 2.0])
            loss = tf.reduce_sum(tf.map_fn(tf.sin, w) + tf.round(w))
            tf.compat.v1.train.AdamOptimizer().minimize(loss)
            look()
        result = graph.as_graph_def().SerializeToString(deterministic=True)
    """,
    "Hessians, Jacobians and forward mode": """
        w = tf.Variable([0.3, 0.7])
        with tf.autodiff.ForwardAccumulator(w, tf.ones([2])) as forward:
            with tf.GradientTape(persistent=True) as outer:
                with tf.GradientTape() as inner:
                    loss = tf.reduce_sum(tf.sin(w) * w[0])
                look()
                slope = inner.gradient(loss, w)
        look()
        result = bits([outer.jacobian(slope, w), outer.jacobian(slope, w, experimental_use_pfor=False), forward.jvp(slope)])
    """,
    "pickling and copying": """
        import copy, pickle
        w = tf.Variable([0.3, 0.7])
        with tf.GradientTape() as tape:
            loss = tf.sin(w)
        slope = tape.gradient(loss, w)
        look()
        result = pickle.dumps([loss, slope]), bits([copy.copy(loss), copy.deepcopy([loss, w]), pickle.loads(pickle.dumps(w))])
    """,
    "retraces": """
        model, traces = network(), []
        @tf.function
        def step(rows):
            traces.append(rows.shape)
            with tf.GradientTape() as tape:
                loss = model(rows)
            return tape.jacobian(loss, model.trainable_variables[-1])
        for count in (1, 2, 1, 2):
            step(x[:count])
            look()
        result = str(traces), step.experimental_get_tracing_count()
    """,
    "exceptions": """
        import re
        w = tf.Variable(tf.ones([1, 1, 3]))
        def gradient(op, times=1, sources=w):
            with tf.GradientTape() as tape:
                loss = op(w)
            for _ in range(times):
                tape.gradient(loss, sources)
        attempts = [
            lambda: gradient(lambda t: tf.image.adjust_hue(t, 0.1)),
            lambda: gradient(tf.sin, times=2),
            lambda: gradient(tf.sin, sources=[1.0]),
            lambda: gradient(lambda t: None),
            lambda: tf.gradients(w, w),
            lambda: tf.ones([2]) + tf.ones([3]),
            lambda: tf.constant([[1.0], [1.0, 2.0]]),
            lambda: tf.GradientTape().jacobian(w, w),
            tf.function(lambda: gradient(lambda t: tf.image.adjust_hue(t, 0.1))),
            tf.function(lambda: w + 1 if np.asarray(w * 2) else 0),
        ]
        result = []
        for attempt in attempts:
            try:
                attempt()
            except Exception as error:
                # AutoGraph's messages list the stack, which may show the hooks.
                result.append((type(error).__name__, str(error).split("\\n\\n")[-1]))
        assert len(result) == len(attempts)
    """,
}


@pytest.mark.parametrize("work", SAME)
def test_results_are_the_same_bit_for_bit(work, tmp_path):
    results = []
    for loading, look in (("pass", "None"), ("%load_ext gradviz", "gradviz.check(*target())")):
        shell = Shell(tmp_path)
        try:
            shell.run("""
                import tensorflow as tf
                two = [tf.config.LogicalDeviceConfiguration()] * 2
                tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
                target = lambda: [loss] if "inner" in globals() else []
            """)
            for cell in (loading, IMPORTS, MODEL, f"look = lambda: {look}", SAME[work]):
                assert "gradviz stopped" not in shell.run(cell)
            results.append(shell.value("result"))
        finally:
            shell.close()
    assert results[0] == results[1]


def test_tensors_are_freed_as_early_as_without(shell):
    shell.run("""
        import gc, weakref
        gc.disable()
        w = tf.Variable(tf.ones([600, 600]))
        def step():
            with tf.GradientTape() as tape:
                hidden = tf.sin(w)
                loss = tf.reduce_sum(hidden)
            return loss, weakref.ref(hidden), weakref.ref(tape.gradient(loss, w))
        (loss, hidden, first_gradient), (_, last_hidden, _) = [step() for _ in range(2)]
        assert hidden() is last_hidden() is first_gradient() is None
        large = weakref.ref(tf.random.normal([600, 600]))
        assert large() is None
    """)


@pytest.mark.parametrize(
    "training",
    [
        "model.compile('adam', 'mse'); model.fit(x, y, verbose=0);",
        "model.compile('adam', 'mse', run_eagerly=True); model.fit(x, y, verbose=0);",
        "model.compile('adam', lambda a, b: tf.round(b)); model.fit(x, y, verbose=0);",
        "with tf.GradientTape() as tape:\n    loss = tf.function(model)(x)\ntape.gradient(loss, model.trainable_variables);",
    ],
    ids=["fit", "eager fit", "failed fit", "function under a tape"],
)
def test_del_model_frees_it_also_after_a_check(shell, training):
    shell.run(f"{MODEL}\nimport gc, weakref\nmodel = network()")
    shell.attempt(training)
    shell.check()
    shell.attempt("1 / 0")  # IPython itself holds the last error's frames
    shell.run("""
        parts = [weakref.ref(part) for part in (model, model.weights[0].value, model.weights[0].handle)]
        model = tape = None
        for _ in range(3):
            gc.collect()
        assert [part() for part in parts] == [None] * 3
    """)


def test_long_loop_is_bounded_and_still_checked(shell):
    shell.run("""
        import gc
        from gradviz.capture.record import history, nodes
        history.RECENT_NODES, history.EARLIER_STEPS_NODES = 200, 1_000
        w, b = tf.Variable(1.0, name="w"), tf.Variable(1.0, name="b")
        made_once = tf.exp(w)
        total = 0.0
        for _ in range(1_500):
            with tf.GradientTape() as tape:
                loss = b * made_once
                for _ in range(10):
                    loss = tf.sin(loss)
            tape.gradient(loss, [w, b])
            total += loss
    """)
    assert shell.value("sum(type(o) is nodes.Node for o in gc.get_objects())") < 3_000  # of 19,500
    assert shell.check("loss").blamed == ("outside-tape", "Exp", "made_once = tf.exp(w)")


def test_past_the_limit_the_answer_says_truncated(shell):
    shell.run("""
        %config GradvizMagics.max_ops = 500
        w = tf.Variable(1.0)
        loss = tf.round(w)
        for _ in range(2_000):
            loss = tf.sin(loss)
    """)
    checked = shell.check("loss --wrt w")
    assert checked.ok and "Truncated" in checked.text and "max_ops" in checked.text
    shell.run("%config GradvizMagics.max_ops = 5_000")
    assert shell.check("loss --wrt w").blamed[1] == "Round"


EVERY_HOOK = """
w = tf.Variable([0.5, 1.5])
double = tf.custom_gradient(lambda a: (2 * a, lambda upstream: 2 * upstream))
with tf.GradientTape(persistent=True) as tape:
    tape.watch([w, (point := tf.constant([[1.0, 2.0]]))])
    with tape.stop_recording():
        tf.numpy_function(np.sin, [w], tf.float32)
    loss = double(w * point) * float(tf.reduce_sum(w))
result = [tape.gradient(loss, w), tape.jacobian(loss, w), tape.batch_jacobian(loss, point)]
result.append(tf.function(lambda: w * 2)())
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    fed = tf.compat.v1.placeholder(tf.float32)
    result.append(session.run(tf.gradients(fed * fed, fed), {fed: 3.0}))
with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
    result.append(tf.Variable(4.0))
result = [np.asarray(value).tolist() for value in result]
"""
# For each hook, something that its observer calls.
FAULTS = {
    "op callback": "ops.layout_of",
    "push_new_tape": "tapes.TapeRecord",
    "push_tape": "tapes.context",
    "pop_tape": "requests.sys",
    "watch": "tapes.split",
    "imperative_grad, before": "requests.Asked",
    "imperative_grad, after": "requests.last_step",
    "values": "requests.kept",
    "_GradientsHelper": "requests.notes_of",
    "record_operation": "custom.Custom",
    "_numpy": "crossings.Exit",
    "convert_to_eager_tensor": "crossings.mark_foreign",
    "py_func_common": "crossings.Node",
    "function call": "ops.body_of_call",
    "mirrored variable": "replicas.merge_copies",
}


@pytest.mark.parametrize("hook", FAULTS)
def test_a_fault_in_a_hook_warns_once_and_the_cell_goes_on(unloaded_shell, hook):
    shell = unloaded_shell
    shell.run(EVERY_HOOK)
    expected = shell.value("result")
    module, name = FAULTS[hook].split(".")
    shell.run(
        f"%load_ext gradviz\nimport gradviz.capture.record.{module} as hooked\nhooked.{name} = None"
    )
    assert shell.run(EVERY_HOOK).count("gradviz stopped recording") == 1
    assert shell.value("result") == expected
    assert "gradviz" not in shell.run(EVERY_HOOK)


def test_every_hook_is_removed_on_unloading(shell):
    shell.run("""
        from gradviz.capture.record import hooks
        from tensorflow.python.eager import context
        wrapped = lambda: sum("autograph_info__" in vars(getattr(*hooks._locate(h))) for h in hooks.HOOKS)
    """)
    for action, is_loaded in (
        ("%load_ext gradviz", True),
        ("%unload_ext gradviz", False),
        ("%unload_ext gradviz", False),
        ("%reload_ext gradviz", True),
        ("%reload_ext gradviz", True),
        ("with gradviz.record(): pass", True),
        ("%load_ext autoreload\n%autoreload 2", True),
        ("%unload_ext gradviz", False),
    ):
        shell.run(action)
        counts = shell.value("wrapped(), len(context.context().op_callbacks)")
        assert counts == ((shell.value("len(hooks.HOOKS)"), 1) if is_loaded else (0, 0)), action
        shell.run("loss = tf.round(tf.Variable(1.0))")
        if is_loaded:
            assert shell.check("loss").blamed[1] == "Round"
        else:
            assert "not found" in shell.fails("%gradcheck loss").error


def test_a_missing_private_name_turns_off_only_its_feature(unloaded_shell):
    shell = unloaded_shell
    shell.run("from tensorflow.python.ops import script_ops\ndel script_ops.py_func_common")
    assert "Off: eager numpy_function" in shell.run("%load_ext gradviz")
    shell.run("loss = tf.round(tf.Variable(1.0))")
    assert shell.check("loss").blamed[1] == "Round"


def test_check_numerics_at_the_same_time(shell):
    cut = "with tf.GradientTape() as tape:\n    loss = tf.function(lambda: tf.round(w))()"
    shell.run("w = tf.Variable(1.0); tf.debugging.enable_check_numerics()")
    assert "!!!" in shell.fails("tf.math.log(0.0)").error
    for cell in ("pass", "tf.debugging.disable_check_numerics()"):
        shell.run(cell)
        shell.run(cut)
        assert shell.check("loss").blamed[1] == "Round"


def test_ctrl_c_gets_through_every_hook(shell):
    """Raised at chosen points: TensorFlow alone loses some real signals, or aborts on them."""
    shell.run("""
        import importlib
        from unittest import mock
        class Interrupting:
            def __call__(self, *args, **kwargs): raise KeyboardInterrupt
            def __getattr__(self, name): raise KeyboardInterrupt
    """)
    for place in FAULTS.values():
        cell = f"with mock.patch('gradviz.capture.record.{place}', Interrupting()):\n    exec({EVERY_HOOK!r})"
        assert shell.fails(cell).error.startswith("KeyboardInterrupt"), place
    shell.run("with tf.GradientTape() as tape:\n    loss = tf.floor(w)\ntape.gradient(loss, w)")
    assert shell.check().blamed[1] == "Floor"


def test_ctrl_c_in_a_check(shell):
    shell.run("""
        import gc, signal
        loss = tf.round(tf.Variable(1.0))
        for _ in range(3_000):
            loss = tf.sin(loss)
        gradviz.check(loss)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
    """)
    cell = shell.fails(
        "signal.setitimer(signal.ITIMER_REAL, 0.02)\nfor _ in range(99): gradviz.check(loss)"
    )
    assert cell.error.startswith("KeyboardInterrupt") and shell.value("gc.isenabled()")
    shell.run("loss = tf.floor(tf.Variable(1.0))")
    assert shell.check("loss").blamed[1] == "Floor"


def test_threads_train_at_once(shell):
    output = shell.run("""
        from concurrent.futures import ThreadPoolExecutor
        def train(start):
            w = tf.Variable(start)
            for _ in range(400):
                with tf.GradientTape() as tape:
                    loss = tf.square(tf.sin(w) + w - 1.0)
                w.assign_sub(0.05 * tape.gradient(loss, w))
            return loss, w
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(train, [0.0, 1.0, 2.0, 3.0]))
        assert all(float(loss) < 1e-6 for loss, _ in results)
        assert all(gradviz.check(loss).sources[0].name == "w" for loss, _ in results)
    """)
    assert output == ""
