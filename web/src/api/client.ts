import { QueryClient } from "@tanstack/react-query";
import createClient from "openapi-fetch";
import { stored } from "../stored";
import type { components, paths } from "../../schema";
import { visibleJson } from "./visible";

export class Problem extends Error {
  constructor(
    readonly status: number,
    detail: string,
  ) {
    super(detail);
  }
}

export const token = stored<string>("token", "");
/** Why the server last refused the token. */
export const refusal = stored<string>("refusal", "", sessionStorage);

export const queries = new QueryClient({
  defaultOptions: {
    queries: {
      // An air-gapped browser believes that it is offline.
      networkMode: "always",
      retry: (count, error) => error instanceof Problem && error.status === 429 && count < 3,
      refetchOnWindowFocus: false,
      structuralSharing: false,
    },
    mutations: { networkMode: "always" },
  },
});

export function signIn(secret: string, why = ""): void {
  queries.clear();
  refusal.set(why);
  token.set(secret);
}

type Json = "application/json" | "application/problem+json";

// A proxy may serve the explorer under a path of its own.
export const api = createClient<paths, Json>({ baseUrl: new URL(".", location.href).href });

api.use({
  onRequest({ request }) {
    request.headers.set("Authorization", `Bearer ${token.get()}`);
  },
  async onResponse({ response, schemaPath, options }) {
    const isJson = response.headers.get("Content-Type")?.includes("json") ?? false;
    if (!isJson || (response.ok && options.parseAs !== "json")) return response;
    const hasLines = !response.ok || schemaPath.includes("/investigations");
    const { status, headers } = response;
    return new Response(visibleJson(await response.text(), hasLines), { status, headers });
  },
});

type Reply<T> = { data?: T; error?: { detail?: string }; response: Response };

/** The explorer asks for PROV only as a blob, so a reply that it parses is never that. */
type Parsed<T> = Exclude<T, components["schemas"]["ProvDocument"]>;

/** The body of a reply. Throws its problem. */
export async function body<T>(request: Promise<Reply<T>>): Promise<Parsed<T>> {
  const { data, error, response } = await request.catch((error: unknown) => {
    throw error instanceof TypeError ? new Problem(0, "The server does not answer.") : error;
  });
  if (response.ok) return data as Parsed<T>;
  const problem = new Problem(response.status, error?.detail ?? `HTTP ${response.status}`);
  if (response.status === 401) signIn("", problem.message);
  throw problem;
}
