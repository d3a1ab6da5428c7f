export function isTyping({ target }: Event): boolean {
  return (target as Element).matches("textarea, input:not([type=radio])");
}

/** For a button that is about to go. The first match gets the focus, once the page has changed. */
export function passFocus(selector = ".graph, .side .scroll"): void {
  setTimeout(() => document.querySelector<HTMLElement>(selector)?.focus(), 50);
}
