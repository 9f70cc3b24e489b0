/** Saves the picture as it stands, whole and in the current theme. */

import { h, s } from '../dom';

const MARGIN = 24;
const MAX_PIXELS = 16_000; // to a side: what a browser's canvas can hold
const PAINT = [
  ...['fill', 'stroke', 'stroke-width', 'stroke-dasharray', 'opacity', 'paint-order'],
  ...['font-family', 'font-size', 'font-weight', 'text-anchor'],
];

export async function download(content: SVGGElement, format: 'svg' | 'png'): Promise<void> {
  const { x, y, width: wide, height: tall } = content.getBBox();
  const width = Math.ceil(wide + 2 * MARGIN);
  const height = Math.ceil(tall + 2 * MARGIN);
  const copy = content.cloneNode(true) as SVGGElement;
  copy.setAttribute('transform', `translate(${MARGIN - x} ${MARGIN - y})`);
  const originals = content.querySelectorAll('*');
  copy.querySelectorAll('*').forEach((element, index) => {
    const style = getComputedStyle(originals[index] as Element);
    element.removeAttribute('style');
    for (const name of PAINT) element.setAttribute(name, style.getPropertyValue(name));
  });
  const fill = getComputedStyle(content.ownerSVGElement ?? content).backgroundColor;
  const picture = s('svg', { width, height }, s('rect', { width, height, fill }), copy);
  // biome-ignore lint/suspicious/noControlCharactersInRegex: XML cannot hold them
  const text = new XMLSerializer().serializeToString(picture).replace(/[\0-\x1f]/g, ' ');
  let address = `data:image/svg+xml,${encodeURIComponent(text)}`;

  if (format === 'png') {
    const image = h('img', { src: address });
    await image.decode();
    const scale = Math.min(2, MAX_PIXELS / Math.max(width, height));
    const canvas = h('canvas', {
      width: Math.ceil(width * scale),
      height: Math.ceil(height * scale),
    });
    canvas.getContext('2d')?.drawImage(image, 0, 0, canvas.width, canvas.height);
    address = canvas.toDataURL();
  }
  h('a', { href: address, download: `gradviz.${format}` }).click();
}
