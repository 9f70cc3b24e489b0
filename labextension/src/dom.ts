/** Builds elements. Text only ever goes in as text nodes, so a name cannot become markup. */

type Attrs = Record<string, string | number | boolean | undefined | ((event: never) => void)>;
export type Child = Node | string | false | null | undefined;

function fill<T extends Element>(element: T, attrs: Attrs, children: Child[]): T {
  for (const [name, value] of Object.entries(attrs)) {
    if (typeof value === 'function') {
      element.addEventListener(name.slice('on'.length), value as EventListener);
    } else if (value !== undefined) {
      element.setAttribute(name, String(value));
    }
  }
  return replace(element, ...children);
}

export function replace<T extends Element>(element: T, ...children: Child[]): T {
  element.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
  return element;
}

export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attrs: Attrs = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  return fill(document.createElement(tag), attrs, children);
}

export function s<K extends keyof SVGElementTagNameMap>(
  tag: K,
  attrs: Attrs = {},
  ...children: Child[]
): SVGElementTagNameMap[K] {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attrs, children);
}

export function button(label: Child, onclick: () => void, attrs: Attrs = {}): HTMLButtonElement {
  return h('button', { type: 'button', onclick, 'aria-label': attrs.title, ...attrs }, label);
}

/** Refills an element, and keeps the keyboard's focus on the control with the same `data-key`. */
export function refill(element: Element, ...children: Child[]): void {
  const focused = element.querySelector<HTMLElement>(':focus');
  replace(element, ...children);
  if (focused) {
    const twin = element.querySelector<HTMLElement>(`[data-key="${focused.dataset.key}"]`);
    (twin ?? element.closest<HTMLElement>('[tabindex]'))?.focus({ preventScroll: true });
  }
}
