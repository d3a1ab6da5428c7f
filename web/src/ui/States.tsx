import { CircleAlert, LoaderCircle } from "lucide-react";
import type { ReactNode } from "react";
import { sentence } from "../text";

export function Loading({ children = "Loading…" }: { children?: string }): ReactNode {
  return (
    <p className="loading" role="status">
      <LoaderCircle /> {children}
    </p>
  );
}

type FailureProps = { error: Error | null; retry?: () => unknown; children?: ReactNode };

export function Failure({ error, retry, children }: FailureProps): ReactNode {
  if (!error) return null;
  return (
    <div className="failure" role="alert">
      <CircleAlert />
      <p>{sentence(error.message)}</p>
      {retry && <button onClick={retry}>Try again</button>}
      {children}
    </div>
  );
}

export function Empty({ children }: { children: ReactNode }): ReactNode {
  return <p className="empty">{children}</p>;
}

type AwaitedProps<T> = {
  query: { data?: T; error: Error | null; refetch: () => unknown };
  children: (data: T) => ReactNode;
};

export function Awaited<T>({ query, children }: AwaitedProps<T>): ReactNode {
  return (
    <>
      <Failure error={query.error} retry={() => query.refetch()} />
      {query.data !== undefined ? children(query.data) : !query.error && <Loading />}
    </>
  );
}
