/** Gradient norms by layer, on a log scale. */

import { h } from '../dom';
import type { Chart } from '../model/report';
import type { Store } from '../model/store';

const MAX_LABELLED = 12;

export function chart(store: Store, { bars, ticks }: Chart): HTMLElement {
  const isLabelled = bars.length <= MAX_LABELLED;
  const show = (layer: string) => {
    const source = store.report.sources.find(({ name }) => `/${name}/`.includes(`/${layer}/`));
    if (source) store.select(source.op);
  };
  const end = (words: string, index: number) =>
    h('span', {}, isLabelled ? words : `${words}: ${bars.at(index)?.layer}`);
  return h(
    'div',
    { class: 'gv-chart', 'data-labelled': isLabelled },
    h(
      'div',
      { class: 'gv-plot' },
      ...ticks.map(([label, height]) =>
        h('div', { class: 'gv-tick', style: `bottom:${100 * height}%` }, h('span', {}, label)),
      ),
      ...bars.map(({ layer, value, height, state }) =>
        h(
          'div',
          {
            class: 'gv-bar',
            'data-flow': state,
            title: `${layer}: ${value}`,
            onclick: () => show(layer),
          },
          isLabelled ? value : state === 'cut' && '✗',
          h('i', { style: `height:${100 * height}%` }),
          isLabelled && h('span', {}, layer),
        ),
      ),
    ),
    h('div', { class: 'gv-ends' }, end('nearest the loss', 0), end('nearest the input', -1)),
  );
}
