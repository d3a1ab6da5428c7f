import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect, useMemo } from "react";
import { address, useAddress, useTitle } from "../address";
import { api, body, Problem, queries } from "../api/client";
import type { Enriched } from "../api/types";
import { visible } from "../api/visible";
import { ExportMenu } from "../export/ExportMenu";
import { AlertBar } from "../panels/AlertBar";
import { Link } from "../ui/Controls";
import { Awaited, Empty, Failure, Loading } from "../ui/States";
import { replay, type Replayed } from "./replay";
import { useStage } from "./stage";
import { Toolbar } from "./Toolbar";
import { readView, undo, type View } from "./view";
import { Workbench } from "./Workbench";

const WAITING_POLL_MS = 3000;

/** An alert's story is told around its time, kept within its subject's life. */
function withAlert(view: View, alert?: Enriched): View {
  const [subject, time] = [alert?.matches[0]?.id, alert?.alert.time];
  const target = view.target ?? (subject && `id:${subject}`);
  if (!time || target !== `id:${subject}` || view.direction !== "both" || view.view !== "story") {
    return { ...view, target };
  }
  const { start, end } = alert?.story?.nodes.find((node) => node.id === subject) ?? {};
  const at = start && time < start ? start : end && time > end ? end : time;
  return { ...view, target, at: view.at ?? at };
}

async function replayOrRecall(view: View, alert?: Enriched): Promise<Replayed> {
  try {
    return await replay(view);
  } catch (error) {
    const isGone = error instanceof Problem && error.status === 404;
    if (!isGone || !alert?.story || view.target !== `id:${alert.matches[0]?.id}`) throw error;
    const remark = "The store no longer has this. The story is the one kept with the alert.";
    return { ...(await replay(view, alert.story)), remark };
  }
}

function Traced({ view, alert }: { view: View; alert?: Enriched }): ReactNode {
  const { target = "", host, container, at, since, direction, granularity, steps } = view;
  const question = [target, host, container, at, since, direction, granularity, view.view];
  const asked = JSON.stringify([...question, view["max-nodes"]]);
  const query = useQuery({
    queryKey: ["replay", asked, steps],
    queryFn: () => replayOrRecall(view, alert),
    placeholderData: (last, old) =>
      old?.queryKey[1] === asked ? keepPreviousData(last) : undefined,
    staleTime: Infinity,
  });
  const root = query.data?.scene.nodes.get([...query.data.scene.roots][0] ?? "");
  useTitle(alert?.alert.title ?? root?.label ?? visible(target));
  useEffect(
    () => () => {
      for (const queryKey of [["replay", asked], ["trace"], ["words"]])
        queries.removeQueries({ queryKey });
    },
    [asked],
  );
  const stage = useStage(view, query.data);
  return (
    <>
      <Toolbar view={view}>{stage && <ExportMenu stage={stage} alert={alert} />}</Toolbar>
      {stage ? (
        <Workbench key={asked} stage={stage} alert={alert} isBusy={query.isFetching} />
      ) : (
        <div className="page">
          {!query.error && <Loading>Tracing…</Loading>}
          <Failure error={query.error} retry={() => query.refetch()}>
            {steps.length > 0 && <button onClick={undo}>Undo the last step</button>}
            <Link to={address({ q: target })}>Search instead</Link>
          </Failure>
        </div>
      )}
    </>
  );
}

function OfAlert({ id, view }: { id: string; view: View }): ReactNode {
  const query = useQuery({
    queryKey: ["alert", id],
    queryFn: () => body(api.GET("/api/v1/alerts/{id}", { params: { path: { id } } })),
    refetchInterval: ({ state }) => state.data?.status === "waiting" && WAITING_POLL_MS,
  });
  const whole = useMemo(() => withAlert(view, query.data), [view, query.data]);
  return (
    <Awaited query={query}>
      {(alert) => (
        <>
          <AlertBar alert={alert} />
          {whole.target ? (
            <Traced view={whole} alert={alert} />
          ) : (
            <div className="page card">
              <h1>Nothing recorded matches this alert</h1>
              <Empty>Why: {alert.reason}.</Empty>
              {alert.status === "waiting" && (
                <Empty>It is tried again as more data comes in.</Empty>
              )}
            </div>
          )}
        </>
      )}
    </Awaited>
  );
}

export function Trace(): ReactNode {
  const search = useAddress();
  const view = useMemo(() => readView(search), [search]);
  return (
    <main className="trace">
      {view.alert ? <OfAlert id={view.alert} view={view} /> : <Traced view={view} />}
    </main>
  );
}
