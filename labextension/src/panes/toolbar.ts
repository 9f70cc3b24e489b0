import { button, h } from '../dom';
import type { ColorBy, Store } from '../model/store';
import { normOf } from '../picture/colors';
import { download } from '../picture/download';
import { search } from './search';

const COLORINGS: [ColorBy, string][] = [
  ['flow', 'Flow'],
  ['dtype', 'Dtype'],
  ['device', 'Device'],
  ['size', 'Gradient size'],
];

export function toolbar(store: Store, picture: SVGGElement): HTMLElement {
  const hasNorms = store.report.ops.some((op) => normOf(op) !== null);
  const choices = COLORINGS.filter(([by]) => hasNorms || by !== 'size').map(([by, label]) => {
    const choice = button(label, () => store.color(by));
    store.subscribe(() => choice.setAttribute('aria-pressed', String(store.colorBy === by)));
    return choice;
  });
  return h(
    'div',
    { class: 'gv-toolbar' },
    search(store),
    h('span', { class: 'gv-choices', role: 'group', 'aria-label': 'Colour by' }, ...choices),
    h(
      'span',
      { class: 'gv-actions' },
      button('Reset', () => store.reset(), { title: 'Reset to the first picture' }),
      button('↓ SVG', () => download(picture, 'svg'), { title: 'Download SVG' }),
      button('↓ PNG', () => download(picture, 'png'), { title: 'Download PNG' }),
    ),
  );
}
