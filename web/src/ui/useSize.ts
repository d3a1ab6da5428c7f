// A hook that measures an element.

import { type RefObject, useLayoutEffect, useState } from "react";

/** Returns the element's content rectangle, or `undefined` until it has first been measured. */
export function useSize(element: RefObject<Element | null>): DOMRectReadOnly | undefined {
  const [size, setSize] = useState<DOMRectReadOnly>();
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => {
      if (entry) setSize(entry.contentRect);
    });
    observer.observe(element.current!);
    return () => observer.disconnect();
  }, [element]);
  return size;
}
