// `npm run types` writes the schema from the server's OpenAPI document.
import type { components } from "../../schema";

type Schemas = components["schemas"];

export type Answer = Schemas["Answer"];
export type BlindSpot = Schemas["BlindSpot"];
export type Edge = Schemas["Edge"];
export type Enriched = Schemas["Enriched"];
export type Fold = Schemas["Fold"];
export type Gap = Schemas["Gap"];
export type Host = Schemas["Host"];
export type HostSeal = Schemas["HostSeal"];
export type Imported = Schemas["Imported"];
export type Investigation = Schemas["Investigation"];
export type Kind = Schemas["Kind"];
export type Node = Schemas["Node"];
export type Op = Schemas["Op"];
export type Sentence = Schemas["Sentence"];
export type Shown = Schemas["Shown"];
export type Status = Schemas["StoreStatus"];
export type Truncated = Schemas["Truncated"];
export type Verdict = Schemas["Verdict"];
export type Words = Schemas["Words"];
