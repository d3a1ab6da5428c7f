// The root component. It asks for a token if there is none, and otherwise shows the page that the
// query string names.

import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useLayoutEffect } from "react";
import { api, token, unwrap } from "./api/client";
import { Header } from "./Header";
import { Home } from "./home/Home";
import { Incident } from "./home/Incident";
import { InvestigationRedirect } from "./home/InvestigationRedirect";
import { useQueryString } from "./navigation";
import { theme } from "./preferences";
import { SearchResults } from "./search/SearchResults";
import { SignIn } from "./SignIn";
import { TracePage } from "./trace/TracePage";
import { ErrorBoundary } from "./ui/ErrorBoundary";
import { QueryResult } from "./ui/States";

export function App(): ReactNode {
  const apiToken = token.use();
  const themeName = theme.use();
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = themeName;
  }, [themeName]);
  return apiToken ? <SignedIn key={apiToken} /> : <SignIn />;
}

function SignedIn(): ReactNode {
  const queryString = useQueryString();
  const session = useQuery({
    queryKey: ["session"],
    queryFn: () => unwrap(api.GET("/api/v1/session")),
  });
  const params = new URLSearchParams(queryString);
  const searchText = params.get("q");
  const incidentId = params.get("incident");
  const investigationId = params.get("case");
  const isTrace = params.has("target") || params.has("alert");
  const isHome = !isTrace && !searchText && !incidentId && !investigationId;
  return (
    <>
      <Header userName={session.data?.name} hasSearch={!isHome} searchText={searchText ?? ""} />
      <ErrorBoundary queryString={queryString}>
        <QueryResult query={session}>
          {({ role }) => {
            if (isTrace) return <TracePage />;
            if (searchText) return <SearchResults text={searchText} />;
            if (investigationId) return <InvestigationRedirect id={investigationId} />;
            return incidentId ? (
              <Incident id={incidentId} />
            ) : (
              <Home mayImport={role === "admin"} />
            );
          }}
        </QueryResult>
      </ErrorBoundary>
    </>
  );
}
