import { h } from '../dom';
import type { Quote } from '../model/report';

/** A line of the user's code under its place, with the exact call marked. */
export function quote({ place, before, marked, after }: Quote, isBlamed = true): HTMLElement {
  return h(
    'div',
    { class: 'gv-quote', 'data-blamed': isBlamed },
    h('div', { class: 'gv-muted' }, place),
    h('pre', {}, before, marked && h('mark', {}, marked), after),
  );
}
