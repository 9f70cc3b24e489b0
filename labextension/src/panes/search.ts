/** Finds ops by name, op type or source line. */

import { h, replace } from '../dom';
import { nameOf, type Op, type Site } from '../model/report';
import type { Store } from '../model/store';
import { count } from '../words';

const MAX_LISTED = 50;

function find(ops: Op[], query: string): Op[] {
  const wanted = query.trim().toLowerCase();
  if (!wanted) return [];
  const line = Number(/^(?:line )?(\d+)$/.exec(wanted)?.[1]);
  const sites = new Map<Site, boolean>();
  const isAt = (site: Site) => {
    const [frame] = site.frames;
    if (frame && !sites.has(site)) {
      const text = `${frame.before}${frame.marked}${frame.after}\n${frame.place}`.toLowerCase();
      sites.set(site, line ? frame.line === line : text.includes(wanted));
    }
    return sites.get(site);
  };
  const ranked: Op[][] = [[], [], [], []];
  for (const op of ops) {
    const name = nameOf(op).toLowerCase();
    const isNamed = `${name}\n${op.type}\n${op.name}\n${op.scope}`.toLowerCase().includes(wanted);
    if (!isNamed && !isAt(op.site)) continue;
    ranked[name === wanted ? 0 : op.state === 'cut' ? 1 : op.parent ? 2 : 3]?.push(op);
  }
  return ranked.flat();
}

export function search(store: Store): HTMLElement {
  let found: Op[] = [];
  let active = 0;
  const results = h('div', {
    class: 'gv-results',
    role: 'listbox',
    tabindex: -1,
    onmousedown: (event: Event) => event.preventDefault(), // keeps the focus in the input
  });
  const input = h('input', {
    type: 'search',
    role: 'combobox',
    placeholder: 'Search names, ops, code',
    'aria-label': 'Search by name, op type or source line',
    oninput: list,
    onfocus: list,
    onblur: close,
    onkeydown: press,
  });

  function list(): void {
    found = find(store.report.ops, input.value);
    const options = found.slice(0, MAX_LISTED).map((op) => {
      const where = [op.source ? '' : op.name || op.scope, op.site.frames[0]?.place];
      return h(
        'div',
        { role: 'option', onclick: () => choose(op) },
        h('b', {}, `${op.state === 'cut' ? '✗ ' : ''}${nameOf(op)} `),
        h('span', { class: 'gv-muted' }, where.filter(Boolean).join(' · ')),
      );
    });
    const tally = found.length ? count(found.length, 'result') : 'Nothing matches';
    replace(results, ...options, input.value.trim() && h('div', { class: 'gv-muted' }, tally));
    input.ariaExpanded = String(options.length > 0);
    highlight(0);
  }

  function highlight(index: number): void {
    active = Math.max(0, Math.min(index, found.length - 1, MAX_LISTED - 1));
    results.querySelectorAll<HTMLElement>('[role=option]').forEach((option, at) => {
      option.ariaSelected = String(at === active);
      if (at === active) results.scrollTop = option.offsetTop - results.clientHeight / 2;
    });
  }

  function close(): void {
    replace(results);
    input.ariaExpanded = 'false';
  }

  function choose(op?: Op): void {
    if (op) store.select(op);
    close();
  }

  function press(event: KeyboardEvent): void {
    if (event.key === 'Enter') choose(found[active]);
    else if (event.key === 'Escape') close();
    else if (event.key === 'ArrowUp') highlight(active - 1);
    else if (event.key !== 'ArrowDown') return;
    else if (results.hasChildNodes()) highlight(active + 1);
    else list();
    event.preventDefault();
  }

  return h('div', { class: 'gv-search' }, input, results);
}
