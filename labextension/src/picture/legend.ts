import { h, s } from '../dom';
import type { Store } from '../model/store';
import type { View } from '../model/view';
import { STATES, theme } from '../theme';
import type { Coloring } from './colors';
import { labelOf } from './labels';

export function legend(store: Store, view: View, coloring?: Coloring): HTMLElement[] {
  const shown = new Set(view.boxes.map((box) => labelOf(box, store.report, store.repair).state));
  const entries = STATES.filter((state) => shown.has(state) && (!coloring || state === 'cut')).map(
    (state) =>
      h(
        'span',
        { 'data-flow': state },
        state === 'cut'
          ? h('b', {}, '✗')
          : s('svg', { width: 20, height: 6 }, s('path', { class: 'gv-line', d: 'M0 3h20' })),
        theme.words[store.report.subject][state],
      ),
  );
  for (const { color, tag } of coloring?.legend ?? []) {
    entries.push(h('span', {}, h('i', { style: `background:${color}` }), tag));
  }
  if (view.arrows.some((arrow) => arrow.changes)) {
    entries.push(h('span', { class: 'gv-change' }, h('b', {}, '→'), 'cast or device hop'));
  }
  return entries;
}
