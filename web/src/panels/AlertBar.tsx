import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { address } from "../address";
import { api, body, queries } from "../api/client";
import type { Enriched, Verdict } from "../api/types";
import { Time } from "../time/Time";
import { Choice, Link } from "../ui/Controls";
import { Failure } from "../ui/States";

export const VERDICTS: Record<Verdict, string> = {
  open: "Open",
  benign: "Benign",
  malicious: "Malicious",
};

export function Severity({ of: { alert } }: { of: Enriched }): ReactNode {
  return <span className={`tag ${alert.severity}`}>{alert.severity}</span>;
}

export function AlertBar({ alert: enriched }: { alert: Enriched }): ReactNode {
  const { id, alert, incident, received, verdict, matches } = enriched;
  const triage = useMutation({
    mutationFn: (verdict: Verdict) =>
      body(api.PATCH("/api/v1/alerts/{id}", { params: { path: { id } }, body: { verdict } })),
    onSuccess: (changed) => queries.setQueryData(["alert", id], changed),
    scope: { id },
  });
  const match = matches[0] && `matched with confidence ${matches[0].confidence}`;
  return (
    <section className="alert-bar" aria-label="Alert">
      <Severity of={enriched} />
      <strong className="prose clamped">{alert.title}</strong>
      <span className="muted grow" title={matches[0]?.reason}>
        {alert.format} · <Time of={alert.time ?? received} /> {match && `· ${match}`}
      </span>
      {incident && <Link to={address({ incident })}>Incident</Link>}
      <Failure error={triage.error} />
      <Choice
        label="Verdict"
        value={triage.isPending ? triage.variables : verdict}
        of={VERDICTS}
        set={triage.mutate}
      />
    </section>
  );
}
