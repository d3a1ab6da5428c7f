// Helpers for the keyboard focus.

/** Returns whether a key event went to a text field, and so is not a shortcut. */
export function isTyping({ target }: Event): boolean {
  return (target as Element).matches("textarea, input:not([type=radio])");
}

/**
 * Focuses the first element that matches, once the page has been updated. Call this when the
 * focused button is about to disappear.
 */
export function moveFocus(selector = ".graph, .side .scroll"): void {
  setTimeout(() => document.querySelector<HTMLElement>(selector)?.focus(), 50);
}
