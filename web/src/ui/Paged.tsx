// "Show more" buttons for long lists.

import { type ReactNode, useState } from "react";
import { pluralize } from "../text";

type Props<T> = { items: T[]; pageSize: number; children: (shown: T[]) => ReactNode };

/** Shows the first `pageSize` items of a list, and a button that doubles the number shown. */
export function Paged<T>({ items, pageSize, children }: Props<T>): ReactNode {
  const [limit, setLimit] = useState(pageSize);
  return (
    <>
      {children(items.slice(0, limit))}
      {items.length > limit && (
        <button className="more" onClick={() => setLimit(2 * limit)}>
          Show more ({pluralize(items.length - limit, "remains", "remain")})
        </button>
      )}
    </>
  );
}

type InfiniteQuery = { hasNextPage: boolean; isFetching: boolean; fetchNextPage: () => unknown };

/** A button that fetches the next page of a list from the server, if there is one. */
export function LoadMore({ query }: { query: InfiniteQuery }): ReactNode {
  return (
    query.hasNextPage && (
      <button className="more" disabled={query.isFetching} onClick={() => query.fetchNextPage()}>
        Show more
      </button>
    )
  );
}
