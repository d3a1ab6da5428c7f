import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { useTitle } from "../address";
import { api, body } from "../api/client";
import { SearchBox } from "../search/SearchBox";
import { Fields } from "../ui/Fields";
import { Awaited } from "../ui/States";
import { Hosts } from "./Hosts";
import { Import } from "./Import";
import { Alerts, Incidents, Investigations } from "./lists";
import { Profiles } from "./Profiles";

const WAYS_IN: [string, string][] = [
  ["Import logs", "backtrail import /var/log/audit"],
  ["Record a command", "sudo backtrail record -- ./installer.sh"],
  ["Record this host", "sudo backtrail serve --collect"],
];

export function Home({ mayImport }: { mayImport: boolean }): ReactNode {
  const query = useQuery({ queryKey: ["status"], queryFn: () => body(api.GET("/api/v1/status")) });
  const isEmpty = query.data?.hosts.length === 0;
  useTitle("");
  return (
    <main className="page">
      <header className="hero">
        <h1>
          {isEmpty ? "Nothing is recorded yet" : "Where did it come from, and what did it affect?"}
        </h1>
        {!isEmpty && <SearchBox isLarge />}
      </header>
      {isEmpty ? (
        <section className="card ways">
          <h2>Get data in, on the server</h2>
          <Fields of={WAYS_IN} />
        </section>
      ) : (
        <>
          <div className="columns">
            <Alerts />
            <div className="stack">
              <Incidents />
              <Investigations />
            </div>
          </div>
          <Awaited query={query}>{(status) => <Hosts status={status} />}</Awaited>
        </>
      )}
      <Profiles />
      {mayImport && <Import />}
    </main>
  );
}
