// The home page: the search box, the latest alerts, incidents and investigations, and the hosts.
// While the store is empty, it shows how to get data in.

import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { api, unwrap } from "../api/client";
import { useTitle } from "../navigation";
import { SearchBox } from "../search/SearchBox";
import { type Field, Fields } from "../ui/Fields";
import { QueryResult } from "../ui/States";
import { Hosts } from "./Hosts";
import { Import } from "./Import";
import { Alerts, Incidents, Investigations } from "./lists";
import { Profiles } from "./Profiles";

const GETTING_STARTED: Field[] = [
  ["Import logs", "backtrail import /var/log/audit"],
  ["Record a command", "sudo backtrail record -- ./installer.sh"],
  ["Record this host", "sudo backtrail serve --collect"],
];

export function Home({ mayImport }: { mayImport: boolean }): ReactNode {
  const query = useQuery({
    queryKey: ["status"],
    queryFn: () => unwrap(api.GET("/api/v1/status")),
  });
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
        <section className="card getting-started">
          <h2>Get data in, on the server</h2>
          <Fields fields={GETTING_STARTED} />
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
          <QueryResult query={query}>{(status) => <Hosts status={status} />}</QueryResult>
        </>
      )}
      <Profiles />
      {mayImport && <Import />}
    </main>
  );
}
