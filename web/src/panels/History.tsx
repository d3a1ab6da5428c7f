import { useInfiniteQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { api, body } from "../api/client";
import type { Node, Shown } from "../api/types";
import { compare } from "../text";
import { Time } from "../time/Time";
import { nameOf } from "../trace/names";
import type { Stage } from "../trace/stage";
import { Copy } from "../ui/Controls";
import { More } from "../ui/Paged";
import { Awaited } from "../ui/States";
import { NodeButton } from "./NodeButton";

const PAGE = 50;

type Event = { time: string; what: string; other?: Node; detail?: string };

function eventsOf({ node, edges, nodes, timeline }: Shown): Event[] {
  const flows = edges.map(({ start, op, cause, effect }) => ({
    time: start,
    what: effect === node.id ? `${op} ←` : `${op} →`,
    other: nodes.find(({ id }) => id === (effect === node.id ? cause : effect)),
  }));
  const deeds = timeline.map(({ time, event, detail, error }) => ({
    time,
    what: event,
    detail: error ? `${detail} (refused: ${error})` : detail,
  }));
  return [...flows, ...deeds].sort((a, b) => compare(a.time, b.time));
}

function Names({ names }: Pick<Shown, "names">): ReactNode {
  if (names.length === 0) return null;
  return (
    <section>
      <h2>Names over time</h2>
      <ol className="plain names">
        {names.map(({ path, start, end, container }, at) => (
          <li key={at}>
            <div className="row">
              <span className="recorded grow">{path}</span>
              <Copy what="this name" text={path} />
            </div>
            <span className="muted">
              from <Time of={start} to="clock" />{" "}
              {end ? (
                <>
                  to <Time of={end} to="clock" />
                </>
              ) : (
                "on"
              )}
              {container && `, in ${container.slice(0, 12)}`}
            </span>
          </li>
        ))}
      </ol>
    </section>
  );
}

/** All that the store has of a node, whether or not the trace does. */
export function History({ stage, node: { id } }: { stage: Stage; node: Node }): ReactNode {
  const { granularity, from: since, until } = stage.view;
  const query = useInfiniteQuery({
    queryKey: ["node", id, granularity, since, until],
    queryFn: ({ pageParam: cursor, signal }) => {
      const params = { path: { id }, query: { granularity, since, until, cursor, limit: PAGE } };
      return body(api.GET("/api/v1/nodes/{id}", { params, signal }));
    },
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.cursor,
  });
  const line = ({ time, what, other, detail }: Event): string =>
    `${time}\t${what}\t${other ? nameOf(other) : (detail ?? "")}`;
  return (
    <Awaited query={query}>
      {({ pages }) => (
        <>
          <Names names={pages[0]!.names} />
          <section>
            <h2>
              {(since ?? until) ? "Events in the chosen time" : "All its events"}
              <Copy what="events" text={() => pages.flatMap(eventsOf).map(line).join("\n")} />
            </h2>
            <ol className="plain history">
              {pages.flatMap(eventsOf).map(({ time, what, other, detail }, at) => (
                <li key={at}>
                  <Time of={time} to="clock" />
                  <span>{what}</span>
                  {other ? (
                    <NodeButton stage={stage} node={other} />
                  ) : (
                    <span className="recorded">{detail}</span>
                  )}
                </li>
              ))}
            </ol>
            <More query={query} />
          </section>
        </>
      )}
    </Awaited>
  );
}
