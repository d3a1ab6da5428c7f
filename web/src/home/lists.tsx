import { useInfiniteQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { address } from "../address";
import { api, body } from "../api/client";
import type { Enriched } from "../api/types";
import { Severity, VERDICTS } from "../panels/AlertBar";
import { addressOf } from "../panels/Case";
import { count } from "../text";
import { Time } from "../time/Time";
import { writeView } from "../trace/view";
import { Link } from "../ui/Controls";
import { More } from "../ui/Paged";
import { Awaited, Empty } from "../ui/States";

const PAGE = 8;
export const REFRESH_MS = 15_000;

type Props<T> = {
  title: string;
  empty: ReactNode;
  load: (params: { query: { limit: number; before?: string } }) => Promise<T[]>;
  timeOf: (item: T) => string;
  children: (item: T) => ReactNode;
};

function Latest<T>({ title, empty, load, timeOf, children }: Props<T>): ReactNode {
  const query = useInfiniteQuery({
    queryKey: ["latest", title],
    // One more than is shown says whether there is another page.
    queryFn: ({ pageParam: before }) => load({ query: { limit: PAGE + 1, before } }),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => (page.length > PAGE ? timeOf(page[PAGE - 1]!) : undefined),
    refetchInterval: REFRESH_MS,
  });
  return (
    <section className="card" aria-label={title}>
      <h2>{title}</h2>
      <Awaited query={query}>
        {({ pages }) =>
          pages[0]?.length ? (
            pages.flatMap((page) => page.slice(0, PAGE)).map(children)
          ) : (
            <Empty>{empty}</Empty>
          )
        }
      </Awaited>
      <More query={query} />
    </section>
  );
}

export function AlertLine({ of }: { of: Enriched }): ReactNode {
  const { id, alert, matches, status, verdict, received } = of;
  const subject = matches[0]
    ? `${matches[0].label} on ${matches[0].host}`
    : status === "waiting"
      ? "no match yet"
      : "no match";
  return (
    <Link
      className="line"
      to={writeView({ target: matches[0] && `id:${matches[0].id}`, alert: id })}
    >
      <Severity of={of} />
      <span className="grow">
        <strong className="prose clamped">{alert.title}</strong>
        <span className="prose clamped muted">{subject}</span>
      </span>
      <span className="aside">
        <span>{VERDICTS[verdict]}</span>
        <Time of={alert.time ?? received} />
      </span>
    </Link>
  );
}

export function Alerts(): ReactNode {
  return (
    <Latest
      title="Alerts"
      empty={
        <>
          None yet. Point Falco, Wazuh, Suricata or your SIEM at <code>POST /api/v1/alerts</code>.
        </>
      }
      load={async (params) => (await body(api.GET("/api/v1/alerts", { params }))).alerts}
      timeOf={(alert) => alert.received}
    >
      {(alert) => <AlertLine key={alert.id} of={alert} />}
    </Latest>
  );
}

function Line(props: { to: string; title: string; about: string; time: string }): ReactNode {
  return (
    <Link className="line" to={props.to}>
      <span className="grow">
        <strong className="prose clamped">{props.title}</strong>
        <span className="muted">{props.about}</span>
      </span>
      <span className="aside">
        <Time of={props.time} />
      </span>
    </Link>
  );
}

export function Incidents(): ReactNode {
  return (
    <Latest
      title="Incidents"
      empty="Alerts with one root cause are grouped here."
      load={async (params) => (await body(api.GET("/api/v1/incidents", { params }))).incidents}
      timeOf={(incident) => incident.updated}
    >
      {({ id, title, alert_count, open_count, updated }) => (
        <Line
          key={id}
          to={address({ incident: id })}
          title={title}
          about={`${count(alert_count, "alert")}, ${open_count} open`}
          time={updated}
        />
      )}
    </Latest>
  );
}

export function Investigations(): ReactNode {
  return (
    <Latest
      title="Investigations"
      empty="Save a trace from its Case panel to find it here."
      load={async (params) =>
        (await body(api.GET("/api/v1/investigations", { params }))).investigations
      }
      timeOf={(saved) => saved.updated}
    >
      {(saved) => (
        <Line
          key={saved.id}
          to={addressOf(saved)}
          title={saved.title}
          about={`by ${saved.author}`}
          time={saved.updated}
        />
      )}
    </Latest>
  );
}
