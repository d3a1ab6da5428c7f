//! Packs a batch into the rows of one slice. The order of adding to the batch makes no difference.
//!
//! Within a slice, objects go by *ordinals*, given in the order in which they first appear. Those are
//! short where ids are not, and what a trace finds together lies in a few pages.

use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3;

use super::backend::{Row, Table};
use super::block::{self, HalfEdge};
use super::keys::{self, Class, Part};
use super::occurrence::{self, Occurrence};
use super::page::{self, FieldData, PageBuilder, Spill};
use super::terms::{INDEX_VERSION, Index, PostingList, for_each_term};
use super::trigrams::TrigramIndexBuilder;
use super::{Batch, Slice};
use crate::{Detail, Fact, ObjectId, Span, Time};

/// More would slow the reading of a page's other objects.
const MAX_FACT_BYTES_IN_PAGE: usize = 2048;
const MAX_EDGES_IN_PAGE: usize = 128;

/// Items, grouped by the ordinal that each belongs to.
struct Groups {
    starts: Vec<u32>,
    items: Vec<u32>,
}

impl Groups {
    fn new(objects: usize, owners: &[u32]) -> Self {
        let mut starts = vec![0; objects + 2];
        owners.iter().for_each(|&owner| starts[owner as usize + 2] += 1);
        (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut items = vec![0; owners.len()];
        for (item, &owner) in owners.iter().enumerate() {
            items[starts[owner as usize + 1] as usize] = item as u32;
            starts[owner as usize + 1] += 1;
        }
        Self { starts, items }
    }

    fn of(&self, ordinal: u32) -> impl Iterator<Item = usize> {
        let [start, end] = [0, 1].map(|step| self.starts[ordinal as usize + step] as usize);
        self.items[start..end].iter().map(|&item| item as usize)
    }
}

/// An object's first time, its id, and its place in the order in which the batch has them.
type Met = (Time, ObjectId, u32);

/// The objects by ordinal. Then the ordinals of each fact's object, of
/// each edge's effect and of each edge's cause.
fn number(batch: &Batch) -> (Vec<Met>, [Vec<u32>; 3]) {
    let (mut objects, mut positions) = (Vec::<Met>::new(), HashMap::default());
    let mut meet = |id: ObjectId, time: Time| {
        let position = *positions.entry(id).or_insert_with(|| {
            objects.push((time, id, objects.len() as u32));
            objects.len() as u32 - 1
        });
        objects[position as usize].0 = objects[position as usize].0.min(time);
        position
    };
    let mut owners = [
        Vec::from_iter(batch.facts.iter().map(|(id, fact)| meet(*id, fact.time))),
        Vec::from_iter(batch.edges.iter().map(|edge| meet(edge.effect, edge.span.start))),
        Vec::from_iter(batch.edges.iter().map(|edge| meet(edge.cause, edge.span.start))),
    ];
    objects.sort_unstable();
    let mut ordinals = vec![0; objects.len()];
    (0..).zip(&objects).for_each(|(ordinal, object)| ordinals[object.2 as usize] = ordinal);
    owners.iter_mut().flatten().for_each(|owner| *owner = ordinals[*owner as usize]);
    (objects, owners)
}

/// Sorts, and drops doubles and each description that says what the last in that life did.
fn tidy(facts: &mut Vec<&Fact>) {
    facts.sort_unstable();
    facts.dedup();
    let mut last = None;
    facts.retain(|&fact| match &fact.detail {
        detail @ Detail::Described { .. } => last.replace(detail) != Some(detail),
        detail => {
            last = last.filter(|_| !detail.affects_versions());
            true
        }
    });
}

struct Packer<'a> {
    slice: &'a mut Slice,
    rows: Vec<Row>,
    page: PageBuilder,
    spills: u32,
    terms: HashMap<Vec<u8>, PostingList>,
    hash: Xxh3,
    scratch: Vec<u8>,
}

/// Fills in the rest of `slice`, which has its id and its level.
pub(super) fn pack(batch: &Batch, slice: &mut Slice) -> Vec<Row> {
    let (objects, [owners, effects, causes]) = number(batch);
    let [by_owner, by_effect, by_cause] =
        [&owners, &effects, &causes].map(|owners| Groups::new(objects.len(), owners));
    (slice.span, slice.size, slice.objects) = (batch.span(), batch.size(), objects.len() as u32);
    (slice.edges, slice.nodes, slice.bytes) = (0, 0, 0);
    slice.index_version = INDEX_VERSION;
    let mut grams = TrigramIndexBuilder::new(slice.page_count());
    let mut packer = Packer {
        slice,
        rows: Vec::new(),
        page: PageBuilder::default(),
        spills: 0,
        terms: HashMap::default(),
        hash: Xxh3::new(),
        scratch: Vec::new(),
    };
    let (mut facts, mut halves) = (Vec::new(), Vec::new());
    for (ordinal, &(first, id, _)) in (0..).zip(&objects) {
        facts.clear();
        facts.extend(by_owner.of(ordinal).map(|at| &batch.facts[at].1));
        tidy(&mut facts);
        facts.iter().for_each(|fact| grams.add(ordinal / page::OBJECTS_PER_PAGE, &fact.detail));
        packer.page.begin_object(id, first);
        packer.index(ordinal, &facts);
        packer.facts(&facts, first);

        let sides = [
            (&by_effect, &causes, occurrence::HAS_CAUSES),
            (&by_cause, &effects, occurrence::HAS_EFFECTS),
        ];
        let flags = sides.map(|(groups, peers, flag)| {
            halves.clear();
            halves.extend(groups.of(ordinal).map(|at| HalfEdge::new(&batch.edges[at], peers[at])));
            block::normalize(&mut halves);
            packer.edges(&halves, ordinal, first, flag)
        });
        packer.place(id, ordinal, !facts.is_empty(), flags);
        if (ordinal + 1) % page::OBJECTS_PER_PAGE == 0 || ordinal + 1 == packer.slice.objects {
            let page = std::mem::take(&mut packer.page).finish();
            packer.part(Part::Page, ordinal / page::OBJECTS_PER_PAGE, page);
        }
    }
    (0..).zip(grams.rows()).for_each(|(number, row)| packer.part(Part::Trigrams, number, row));
    for (key, list) in std::mem::take(&mut packer.terms) {
        let key = [&key, &[0][..], &packer.slice.id.0.to_be_bytes()].concat();
        packer.row(Table::Terms, key, list.bytes);
    }
    packer.slice.hash = packer.hash.digest();
    packer.rows.sort_unstable();
    packer.rows
}

impl Packer<'_> {
    fn row(&mut self, table: Table, key: Vec<u8>, value: Vec<u8>) {
        self.slice.bytes += (key.len() + value.len()) as u64;
        self.rows.push(Row { table, key, value });
    }

    fn part(&mut self, part: Part, number: u32, value: Vec<u8>) {
        self.hash.update(&value);
        self.row(Table::Pages, keys::part(self.slice.id, part, number), value);
    }

    fn spill(&mut self, span: Span, value: Vec<u8>) -> Spill {
        self.part(Part::Spill, self.spills, value);
        self.spills += 1;
        Spill { number: self.spills - 1, span }
    }

    fn index(&mut self, ordinal: u32, facts: &[&Fact]) {
        let mut add = |index: Index, term: &[u8]| {
            self.scratch.clear();
            self.scratch.push(index as u8);
            self.scratch.extend(term);
            match self.terms.get_mut(&self.scratch) {
                Some(list) => list.push(ordinal),
                None => self.terms.entry(self.scratch.clone()).or_default().push(ordinal),
            }
        };
        facts.iter().for_each(|fact| for_each_term(&fact.detail, &mut add));
        let is_described = facts.iter().any(|f| matches!(f.detail, Detail::Described { .. }));
        let births =
            facts.iter().filter(|f| matches!(f.detail, Detail::Truncated | Detail::Connected));
        self.slice.nodes += births.count().max(usize::from(is_described)) as u64;
    }

    fn facts(&mut self, facts: &[&Fact], first: Time) {
        self.scratch.clear();
        page::encode_facts(facts, first, &mut self.scratch);
        if self.scratch.len() <= MAX_FACT_BYTES_IN_PAGE {
            return self.page.add_field(FieldData::Inline(&self.scratch));
        }
        let spill = self.spill(Span::instant(first), self.scratch.clone());
        self.page.add_field(FieldData::Spilled(vec![spill]));
    }

    /// Returns the flags that they give their object's place.
    fn edges(&mut self, halves: &[HalfEdge], ordinal: u32, first: Time, side: u8) -> u8 {
        let span_of =
            |halves: &[HalfEdge]| halves.iter().map(HalfEdge::lookup_span).reduce(Span::hull);
        let Some(span) = span_of(halves) else {
            self.page.add_field(FieldData::Inline(&[]));
            return 0;
        };
        if halves.len() <= MAX_EDGES_IN_PAGE {
            self.scratch.clear();
            block::encode(halves, ordinal, first, &mut self.scratch);
            self.page.add_field(FieldData::Inline(&self.scratch));
        } else {
            let spills = Vec::from_iter(halves.chunks(block::MAX_EDGES).map(|halves| {
                let (span, mut bytes) = (span_of(halves).unwrap_or(span), Vec::new());
                block::encode(halves, ordinal, span.start, &mut bytes);
                self.spill(span, bytes)
            }));
            self.page.add_field(FieldData::Spilled(spills));
        }
        if side == occurrence::HAS_CAUSES {
            self.slice.edges += halves.iter().filter(|half| !half.closes()).count() as u64;
        }
        side | (u8::from(span.start < self.slice.span.start) * occurrence::STARTS_EARLIER)
            | (u8::from(span.end > self.slice.span.end) * occurrence::ENDS_LATER)
    }

    fn place(&mut self, id: ObjectId, ordinal: u32, has_facts: bool, [causes, effects]: [u8; 2]) {
        let classes = match has_facts {
            true => [(Class::Facts, occurrence::HAS_FACTS | causes | effects), (Class::Facts, 0)],
            false => [(Class::Causes, causes), (Class::Effects, effects)],
        };
        for (class, flags) in classes.into_iter().filter(|(_, flags)| *flags != 0) {
            let key = keys::object(id, class, self.slice.id);
            self.row(Table::Objects, key, Occurrence::encode(ordinal, flags));
        }
    }
}
