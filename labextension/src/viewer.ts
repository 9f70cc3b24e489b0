/** The one viewer, which JupyterLab, the widget and the HTML file all mount. */

import { type Child, h, replace } from './dom';
import { NewerFormat, unpack } from './model/payload';
import { Store } from './model/store';
import { chart } from './panes/chart';
import { findings } from './panes/findings';
import { inspector } from './panes/inspector';
import { Table } from './panes/table';
import { toolbar } from './panes/toolbar';
import type { Engine } from './picture/geometry';
import { Stage } from './picture/stage';
import { stylesheet } from './theme';

export interface Viewer {
  store: Store;
  dispose(): void;
}

/** Where the payload cannot be read, says why above `fallback` and returns nothing. */
export async function mount(
  element: HTMLElement,
  payload: unknown,
  engine: Engine,
  fallback?: Child,
): Promise<Viewer | undefined> {
  // JupyterLab leaves the keys to an element that carries this attribute.
  const root = h('div', { class: 'gradviz-viewer', 'data-lm-suppress-shortcuts': true });
  replace(element, stylesheet(), root);
  try {
    return build(root, new Store(await unpack(payload)), engine);
  } catch (error) {
    const message =
      error instanceof NewerFormat
        ? 'A newer gradviz made this output. To explore it, run: pip install -U tf-gradviz'
        : 'This gradviz output is damaged. To explore it, run its cell again.';
    replace(root, h('div', { class: 'gv-card', 'data-severity': 'warning' }, message), fallback);
    return undefined;
  }
}

function build(root: HTMLElement, store: Store, engine: Engine): Viewer {
  const { ops, sources, chart: norms } = store.report;
  const stage = new Stage(store, engine);
  const failing = sources.filter((source) => source.status !== 'flows').length;
  const [some, all] = [failing, sources.length].map((number) => number.toLocaleString('en'));
  const tally = failing ? `${some} of ${all} failing` : `${all}`;
  replace(
    root,
    findings(store),
    ops.length > 0 &&
      h(
        'div',
        { class: 'gv-explorer' },
        toolbar(store, stage.content),
        h('div', { class: 'gv-panes' }, stage.element, inspector(store)),
        norms &&
          drawer('Gradient size by layer', 'norm, log scale', chart(store, norms), norms.notable),
        sources.length > 0 && drawer('Variables', tally, new Table(store).element, false),
      ),
  );
  return { store, dispose: () => stage.dispose() };
}

function drawer(title: string, note: string, content: HTMLElement, isOpen: boolean): HTMLElement {
  const summary = h('summary', {}, title, h('span', { class: 'gv-muted' }, note));
  return h('details', { open: isOpen || undefined }, summary, content);
}
