"""Drives a notebook in JupyterLab or Notebook."""

import json
import urllib.request
import uuid
from dataclasses import dataclass
from pathlib import Path

import nbformat

KERNEL = {"name": "python3", "display_name": "Python 3"}
_PANEL = "jupyterapp.shell.currentWidget"


@dataclass
class Server:
    url: str
    token: str
    folder: Path

    def stop_kernels(self):
        for session in json.loads(self._request("GET", "api/sessions")):
            self._request("DELETE", f"api/sessions/{session['id']}")

    def _request(self, method, path):
        headers = {"Authorization": f"token {self.token}"}
        request = urllib.request.Request(self.url + path, method=method, headers=headers)
        with urllib.request.urlopen(request) as response:
            return response.read()


class Notebook:
    def __init__(self, server, page, cells, app="lab"):
        """`cells` are source strings or nbformat cells. The file is unsigned, so untrusted."""
        self.server, self.page, self.app = server, page, app
        self.path = server.folder / f"{uuid.uuid4().hex[:8]}.ipynb"
        cells = [nbformat.v4.new_code_cell(c) if isinstance(c, str) else c for c in cells]
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL}), self.path
        )
        route = f"lab/workspaces/{self.path.stem}/tree" if app == "lab" else "notebooks"
        page.goto(f"{server.url}{route}/{self.path.name}?token={server.token}")
        self.wait_for_kernel()

    def wait_for_kernel(self):
        self.page.wait_for_function(
            f"window.jupyterapp && {_PANEL}?.sessionContext?.session?.kernel?.status == 'idle'"
        )

    def command(self, name, **args):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, args])

    def run(self, index):
        self.page.evaluate(f"index => {{ {_PANEL}.content.activeCellIndex = index }}", index)
        self.command("notebook:run-cell")

    def value(self, expression):
        """The repr of a Python expression in the notebook's kernel."""
        script = f"""async expression => {{
            const request = {{code: '', silent: true, user_expressions: {{expression}}}};
            const reply = await {_PANEL}.sessionContext.session.kernel.requestExecute(request).done;
            return reply.content.user_expressions.expression;
        }}"""
        result = self.page.evaluate(script, expression)
        assert result["status"] == "ok", result
        return result["data"]["text/plain"]

    def save(self):
        self.page.evaluate(f"{_PANEL}.context.save()")
        return nbformat.read(self.path, 4)

    def reopen_without_kernel(self):
        self.page.evaluate(f"{_PANEL}.sessionContext.shutdown()")
        self.page.goto(f"{self.server.url}lab/workspaces/{uuid.uuid4().hex}")
        self.page.wait_for_selector(".jp-Launcher")
        no_kernel = {"shouldStart": False, "shouldReuse": False}
        self.command("docmanager:open", path=self.path.name, kernelPreference=no_kernel)
        self.page.get_by_role("button", name="No Kernel").first.wait_for()
