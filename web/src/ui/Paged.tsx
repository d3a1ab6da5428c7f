import { type ReactNode, useState } from "react";
import { count } from "../text";

type Props<T> = { items: T[]; size: number; children: (shown: T[]) => ReactNode };

/** The first of a long list, and a button for more. */
export function Paged<T>({ items, size, children }: Props<T>): ReactNode {
  const [most, setMost] = useState(size);
  return (
    <>
      {children(items.slice(0, most))}
      {items.length > most && (
        <button className="more" onClick={() => setMost(2 * most)}>
          Show more ({count(items.length - most, "remains", "remain")})
        </button>
      )}
    </>
  );
}

type Query = { hasNextPage: boolean; isFetching: boolean; fetchNextPage: () => unknown };

/** The same for a list that the server has. */
export function More({ query }: { query: Query }): ReactNode {
  return (
    query.hasNextPage && (
      <button className="more" disabled={query.isFetching} onClick={() => query.fetchNextPage()}>
        Show more
      </button>
    )
  );
}
