//! A points-to graph built by unification. A node stands for objects that one pointer may point into, and
//! has a field for each eight-byte word, unless offsets in it are unknown and it has collapsed to one field.

use std::collections::BTreeMap;

pub(super) type NodeId = usize;

/// All that unknown code can reach.
pub(super) const WORLD: Pointer = Pointer { node: 0, offset: 0 };
const MAX_FIELDS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pointer {
    pub node: NodeId,
    pub offset: i64,
}

impl Pointer {
    pub fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

#[derive(Clone, Default)]
struct Node {
    /// Where the node's start is, once it has been merged into another.
    merged: Option<Pointer>,
    fields: BTreeMap<i64, Pointer>,
    is_collapsed: bool,
    /// What must stay usable while this can be reached, although no field shows it.
    holds: Vec<NodeId>,
    /// It may be a slot or a heap block.
    is_data: bool,
    /// Where a coroutine's frame starts in it, and where it is resumed or destroyed.
    frame_at: Offsets,
    resumed_at: Offsets,
}

impl Node {
    /// Whether a header that the program wrote itself may be called. That runs unknown code, which is given a
    /// pointer to this node.
    fn may_run_unknown_code(&self) -> bool {
        let is_at_frame_start = match (self.frame_at, self.resumed_at) {
            (Offsets::None, _) => true,
            (Offsets::One(frame), Offsets::One(resumed)) => frame == resumed && !self.is_collapsed,
            _ => false,
        };
        self.resumed_at != Offsets::None && (self.is_data || !is_at_frame_start)
    }
}

/// A set of offsets in a node.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Offsets {
    #[default]
    None,
    One(i64),
    Several,
}

impl Offsets {
    fn add_shifted(&mut self, more: Self, shift: i64) {
        let more =
            if let Self::One(offset) = more { Self::One(offset.wrapping_add(shift)) } else { more };
        *self = match (*self, more) {
            (Self::None, only) | (only, Self::None) => only,
            (a, b) if a == b => a,
            _ => Self::Several,
        };
    }
}

#[derive(Clone)]
pub(super) struct Graph {
    nodes: Vec<Node>,
    pending: Vec<(Pointer, Pointer)>,
}

impl Graph {
    pub fn new() -> Self {
        Self {
            nodes: vec![Node {
                fields: [(0, WORLD)].into(),
                is_collapsed: true,
                ..Node::default()
            }],
            pending: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn add(&mut self) -> Pointer {
        self.nodes.push(Node::default());
        Pointer { node: self.nodes.len() - 1, offset: 0 }
    }

    /// A new object that is not a coroutine's frame.
    pub fn add_data(&mut self) -> Pointer {
        let pointer = self.add();
        self.nodes[pointer.node].is_data = true;
        pointer
    }

    pub fn add_frame(&mut self) -> Pointer {
        let pointer = self.add();
        self.nodes[pointer.node].frame_at = Offsets::One(0);
        pointer
    }

    pub fn find(&mut self, mut pointer: Pointer) -> Pointer {
        while let Some(next) = self.nodes[pointer.node].merged {
            if let Some(further) = self.nodes[next.node].merged {
                self.nodes[pointer.node].merged = Some(further.plus(next.offset));
            }
            pointer = next.plus(pointer.offset);
        }
        if self.nodes[pointer.node].is_collapsed {
            Pointer { offset: 0, ..pointer }
        } else {
            pointer
        }
    }

    pub fn unify(&mut self, a: Pointer, b: Pointer) {
        self.pending.push((a, b));
        self.settle();
    }

    fn settle(&mut self) {
        while let Some((a, b)) = self.pending.pop() {
            let (a, b) = (self.find(a), self.find(b));
            let (kept, gone) = if a.node <= b.node { (a, b) } else { (b, a) };
            let shift = kept.offset.wrapping_sub(gone.offset);
            if shift % 8 != 0
                || (kept.node == gone.node && shift != 0)
                || self.nodes[gone.node].is_collapsed
            {
                self.start_collapse(kept.node);
            }
            if kept.node == gone.node {
                continue;
            }
            let moved = std::mem::replace(
                &mut self.nodes[gone.node],
                Node { merged: Some(Pointer { offset: shift, ..kept }), ..Node::default() },
            );
            moved.fields.into_iter().for_each(|(offset, target)| {
                self.put(kept.node, offset.wrapping_add(shift), target)
            });
            moved.holds.into_iter().for_each(|held| self.start_hold(kept.node, held));
            let node = &mut self.nodes[kept.node];
            node.is_data |= moved.is_data;
            node.frame_at.add_shifted(moved.frame_at, shift);
            node.resumed_at.add_shifted(moved.resumed_at, shift);
            self.check_resumes(kept.node);
        }
    }

    fn check_resumes(&mut self, node: NodeId) {
        if node != WORLD.node && self.nodes[node].may_run_unknown_code() {
            self.pending.push((Pointer { node, offset: 0 }, WORLD));
        }
    }

    fn put(&mut self, node: NodeId, offset: i64, target: Pointer) {
        if self.nodes[node].fields.len() >= MAX_FIELDS {
            self.start_collapse(node);
        }
        let offset = if self.nodes[node].is_collapsed { 0 } else { offset };
        let known = *self.nodes[node].fields.entry(offset).or_insert(target);
        self.pending.extend((known != target).then_some((known, target)));
    }

    fn start_collapse(&mut self, node: NodeId) {
        if !std::mem::replace(&mut self.nodes[node].is_collapsed, true) {
            std::mem::take(&mut self.nodes[node].fields)
                .into_values()
                .for_each(|target| self.put(node, 0, target));
            self.check_resumes(node);
        }
    }

    fn start_hold(&mut self, holder: NodeId, held: NodeId) {
        if holder == WORLD.node {
            self.pending.push((WORLD, Pointer { node: held, offset: 0 }))
        } else {
            self.nodes[holder].holds.push(held)
        }
    }

    pub fn collapse(&mut self, pointer: Pointer) {
        let node = self.find(pointer).node;
        self.start_collapse(node);
        self.settle();
    }

    pub fn hold(&mut self, holder: Pointer, held: Pointer) {
        let holder = self.find(holder).node;
        self.start_hold(holder, held.node);
        self.settle();
    }

    pub fn resume(&mut self, handle: Pointer) {
        let handle = self.find(handle);
        self.nodes[handle.node].resumed_at.add_shifted(Offsets::One(0), handle.offset);
        self.check_resumes(handle.node);
        self.settle();
    }

    /// What the pointer stored at this address points to.
    pub fn target(&mut self, address: Pointer) -> Pointer {
        if self.find(address).offset % 8 != 0 {
            self.collapse(address);
        }
        let address = self.find(address);
        if let Some(&known) = self.nodes[address.node].fields.get(&address.offset) {
            return known;
        }
        let fresh = self.add();
        self.put(address.node, address.offset, fresh);
        self.settle();
        fresh
    }

    /// These bytes are read or written as something other than pointers, so any pointer in them is out of sight.
    pub fn blur(&mut self, address: Pointer, size: Option<u64>) {
        let size = size.filter(|&size| size <= 8 * MAX_FIELDS as u64).unwrap_or_else(|| {
            self.collapse(address);
            1
        });
        let address = self.find(address);
        let skew = address.offset.rem_euclid(8);
        (-skew..size as i64)
            .step_by(8)
            .for_each(|word| self.put(address.node, address.offset.wrapping_add(word), WORLD));
        self.settle();
    }

    pub fn successors(&mut self, node: NodeId) -> Vec<NodeId> {
        let node = &self.nodes[node];
        let next: Vec<Pointer> = node
            .fields
            .values()
            .copied()
            .chain(node.holds.iter().map(|&node| Pointer { node, offset: 0 }))
            .collect();
        next.into_iter().map(|pointer| self.find(pointer).node).collect()
    }

    /// The nodes that these pointers lead to, unless there are more than `limit`.
    pub fn reach(&mut self, roots: &[Pointer], limit: usize) -> Option<Vec<NodeId>> {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut found: Vec<NodeId> = [WORLD]
            .iter()
            .chain(roots)
            .map(|&root| self.find(root).node)
            .filter(|&node| seen.insert(node))
            .collect();
        let mut done = 0;
        while let Some(&node) = found.get(done) {
            found.extend(self.successors(node).into_iter().filter(|&node| seen.insert(node)));
            done += 1;
            if found.len() > limit {
                return None;
            }
        }
        Some(found)
    }

    /// The part that `roots` lead to, with `roots` changed to point into it. If that is large, it is all the world.
    pub fn excerpt(&mut self, roots: &mut [Pointer], limit: usize) -> Self {
        let Some(kept) = self.reach(roots, limit) else {
            roots.fill(WORLD);
            return Self::new();
        };
        let renamed = |graph: &mut Self, pointer| {
            let pointer = graph.find(pointer);
            Pointer {
                node: kept.iter().position(|&node| node == pointer.node).unwrap_or(WORLD.node),
                ..pointer
            }
        };
        roots.iter_mut().for_each(|root| *root = renamed(self, *root));
        let mut part = Self {
            nodes: kept.iter().map(|&node| self.nodes[node].clone()).collect(),
            pending: Vec::new(),
        };
        for node in &mut part.nodes {
            node.fields.values_mut().for_each(|target| *target = renamed(self, *target));
            node.holds
                .iter_mut()
                .for_each(|held| *held = renamed(self, Pointer { node: *held, offset: 0 }).node);
            node.holds.sort_unstable();
            node.holds.dedup();
        }
        part
    }

    /// Adds a copy of an excerpt, and gives the way from its pointers to the copy's.
    pub fn include(&mut self, part: &Self) -> impl Fn(Pointer) -> Pointer + use<> {
        let shift = self.nodes.len() - 1;
        let moved = move |node: NodeId| if node == WORLD.node { node } else { node + shift };
        for mut node in part.nodes[1..].iter().cloned() {
            node.fields.values_mut().for_each(|target| target.node = moved(target.node));
            node.holds.iter_mut().for_each(|held| *held = moved(*held));
            self.nodes.push(node);
        }
        move |pointer| Pointer { node: moved(pointer.node), ..pointer }
    }
}
