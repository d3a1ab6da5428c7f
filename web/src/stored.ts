import { useSyncExternalStore } from "react";

export interface Stored<T> {
  get: () => T;
  set: (value: T) => void;
  use: () => T;
}

/** A value that the browser keeps, and all its tabs follow. */
export function stored<T extends string>(name: string, usual: T, where = localStorage): Stored<T> {
  const key = `backtrail.${name}`;
  const get = (): T => (where.getItem(key) as T | null) ?? usual;
  const subscribe = (changed: () => void) => {
    addEventListener("storage", changed);
    return () => removeEventListener("storage", changed);
  };
  return {
    get,
    set(value) {
      where.setItem(key, value);
      dispatchEvent(new Event("storage"));
    },
    use: function useStored() {
      return useSyncExternalStore(subscribe, get);
    },
  };
}
