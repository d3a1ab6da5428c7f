import { useInfiniteQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { useTitle } from "../address";
import { api, body } from "../api/client";
import { visible } from "../api/visible";
import { zone } from "../preferences";
import { count } from "../text";
import { Gaps } from "../trace/Caveats";
import { gapText } from "../trace/unknown";
import { storyOf, writeView } from "../trace/view";
import { Link } from "../ui/Controls";
import { More } from "../ui/Paged";
import { Awaited, Empty } from "../ui/States";
import { NodeLine } from "./NodeLine";

const PAGE = 100;
/** The targets that pick all their matches. */
const SEVERAL = /^(exe|arg|hash|net|port|user|session|container):\S+$|^[\d.]{7,}(:\d+|\/\d+)?$/;

export function Results({ text }: { text: string }): ReactNode {
  const times = zone.use();
  const query = useInfiniteQuery({
    queryKey: ["search", text],
    queryFn: ({ pageParam: cursor, signal }) =>
      body(
        api.GET("/api/v1/search", {
          params: { query: { query: [text], limit: PAGE, cursor } },
          signal,
        }),
      ),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.cursor,
  });
  useTitle(visible(text));
  return (
    <main className="page">
      <h1>
        Search for <span className="recorded">{visible(text)}</span>
      </h1>
      <Awaited query={query}>
        {({ pages }) => {
          const nodes = [
            ...new Map(pages.flatMap((page) => page.nodes).map((it) => [it.id, it])).values(),
          ];
          return (
            <section className="card">
              <div className="row">
                <h2 className="grow">
                  {count(nodes.length, "match", "matches")}
                  {query.hasNextPage && " so far, oldest first"}
                </h2>
                {nodes.length > 1 && SEVERAL.test(text) && (
                  <Link to={writeView({ target: text })}>Trace them together</Link>
                )}
                <Gaps texts={pages[0]!.gaps.map((gap) => gapText(gap, times))} />
              </div>
              {nodes.map((node) => (
                <Link key={node.id} className="line" to={storyOf(node.id)}>
                  <NodeLine node={node} />
                </Link>
              ))}
              {nodes.length === 0 && !query.hasNextPage && (
                <Empty>
                  Nothing recorded matches. Case counts. Try part of a name, a glob such as{" "}
                  <code>/etc/cron*</code>, or a form such as <code>exe:curl</code>,{" "}
                  <code>user:root</code> or <code>net:192.0.2.0/24</code>.
                </Empty>
              )}
              <More query={query} />
            </section>
          );
        }}
      </Awaited>
    </main>
  );
}
