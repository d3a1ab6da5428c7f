// The page of an incident, which lists its alerts.

import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { api, unwrap } from "../api/client";
import { useTitle } from "../navigation";
import { pluralize } from "../text";
import { Time } from "../time/Time";
import { QueryResult } from "../ui/States";
import { AlertLine } from "./lists";

export function Incident({ id }: { id: string }): ReactNode {
  const query = useQuery({
    queryKey: ["incident", id],
    queryFn: () => unwrap(api.GET("/api/v1/incidents/{id}", { params: { path: { id } } })),
  });
  useTitle(query.data?.title ?? "Incident");
  return (
    <main className="page">
      <QueryResult query={query}>
        {({ id, title, created, alerts, alert_count, open_count }) => (
          <>
            <header>
              <h1 className="prose">{title}</h1>
              <p className="muted">
                Incident {id}, since <Time value={created} />. Its alerts share a root cause, or an
                analyst has put them together.
              </p>
            </header>
            <section className="card">
              <h2>
                {pluralize(alert_count, "alert")}, {open_count} open
              </h2>
              {alerts.map((alert) => (
                <AlertLine key={alert.id} enriched={alert} />
              ))}
            </section>
          </>
        )}
      </QueryResult>
    </main>
  );
}
