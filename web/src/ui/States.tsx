// What a page shows in place of its content: while it loads, when it fails, and when it is empty.

import { CircleAlert, LoaderCircle } from "lucide-react";
import type { ReactNode } from "react";
import { capitalize } from "../text";

export function Loading({ children = "Loading…" }: { children?: string }): ReactNode {
  return (
    <p className="loading" role="status">
      <LoaderCircle /> {children}
    </p>
  );
}

type ErrorMessageProps = { error: Error | null; retry?: () => unknown; children?: ReactNode };

/** Shows an error, or nothing if there is none. The children are further actions to offer. */
export function ErrorMessage({ error, retry, children }: ErrorMessageProps): ReactNode {
  if (!error) return null;
  return (
    <div className="failure" role="alert">
      <CircleAlert />
      <p>{capitalize(error.message)}</p>
      {retry && <button onClick={retry}>Try again</button>}
      {children}
    </div>
  );
}

export function Empty({ children }: { children: ReactNode }): ReactNode {
  return <p className="empty">{children}</p>;
}

type QueryResultProps<T> = {
  query: { data?: T; error: Error | null; refetch: () => unknown };
  children: (data: T) => ReactNode;
};

/**
 * Renders a query's data once it has arrived, and a spinner until then. An error appears above any
 * data from an earlier fetch.
 */
export function QueryResult<T>({ query, children }: QueryResultProps<T>): ReactNode {
  return (
    <>
      <ErrorMessage error={query.error} retry={() => query.refetch()} />
      {query.data !== undefined ? children(query.data) : !query.error && <Loading />}
    </>
  );
}
