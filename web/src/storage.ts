// Strings in the browser's storage that React components can subscribe to.

import { useSyncExternalStore } from "react";

export interface StoredValue<T> {
  get: () => T;
  set: (value: T) => void;
  /** A hook that returns the value, and renders the component again when it changes. */
  use: () => T;
}

/**
 * Defines a value that is stored under `backtrail.<name>`. If it is in `localStorage`, every open
 * tab follows its changes.
 */
export function storedValue<T extends string>(
  name: string,
  defaultValue: T,
  storage = localStorage,
): StoredValue<T> {
  const key = `backtrail.${name}`;
  const get = (): T => (storage.getItem(key) as T | null) ?? defaultValue;
  const subscribe = (onChange: () => void) => {
    addEventListener("storage", onChange);
    return () => removeEventListener("storage", onChange);
  };
  return {
    get,
    set(value) {
      storage.setItem(key, value);
      // The browser sends this event only to the other tabs.
      dispatchEvent(new Event("storage"));
    },
    use: function useStored() {
      return useSyncExternalStore(subscribe, get);
    },
  };
}
