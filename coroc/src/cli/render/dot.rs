//! A function's blocks as a Graphviz graph, coloured by the remarks on it.

use std::collections::{HashSet, VecDeque};
use std::fmt::Write;

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, EntityRef, Intrinsic, Op, SecondaryMap, Symbol};
use coro_passes::remark::{self as inner, BlockSummary, Event, Exit, PostDominator};

use super::{grounds, printable};
use crate::{Remark, names};

/// A longer block shows its first and last lines, unless all are asked for.
const MOST_LINES: usize = 10;
const LONGEST_LINE: usize = 72;
const WITNESS_COLOR: &str = "#c62828";

/// A block takes the colour of the last of these that applies.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    #[default]
    Plain,
    OnWitnessPath,
    Destroys,
    Witness,
    Creates,
}

impl Role {
    fn fill(self) -> &'static str {
        match self {
            Self::Plain => "white",
            Self::OnWitnessPath => "#fdf0ef",
            Self::Destroys => "#c8e6c9",
            Self::Witness => "#ffcdd2",
            Self::Creates => "#bbdefb",
        }
    }
}

/// One remark, as the points that it marks in its caller.
pub struct Site {
    title: String,
    is_elided: bool,
    /// Whether the witness comes back to the creation.
    repeats: bool,
    points: Vec<(Block, Role, String)>,
}

impl Site {
    pub fn new(inner: &inner::Remark, ir: &coro_ir::Module) -> Self {
        let remark = Remark::new(inner, ir);
        let steps = inner.steps.iter().zip(Remark::every_step(inner, ir));
        let points = steps.filter_map(|(step, worded)| {
            let role = match step.event {
                Event::Created => Role::Creates,
                _ if remark.is_elided() => Role::Destroys,
                _ => Role::Witness,
            };
            let line = worded.location.map(|at| format!(" (line {})", at.line)).unwrap_or_default();
            Some((
                step.block?,
                role,
                format!("{}: {}{line}", names::short(&remark.symbol), worded.note),
            ))
        });
        let title = format!("[{}] {}", grounds(&remark).0, remark.message);
        let repeats = inner.steps.iter().any(|step| step.event == Event::CreatedAgain);
        Self { title, is_elided: remark.is_elided(), repeats, points: points.collect() }
    }
}

pub struct Drawing<'a> {
    body: &'a Body,
    /// The reachable blocks.
    blocks: Vec<BlockSummary>,
    /// The graph up to its edges.
    head: String,
    witness_edges: HashSet<(Block, Block)>,
}

impl<'a> Drawing<'a> {
    /// `function` has a body.
    pub fn new(ir: &'a coro_ir::Module, function: Symbol, sites: &[Site], is_full: bool) -> Self {
        let body = ir.body(function).expect("only a function with a body is drawn");
        let cfg = Cfg::new(body);
        let mut roles = SecondaryMap::<Block, Role>::new();
        let mut notes = SecondaryMap::<Block, Vec<&str>>::new();
        let mut witness_edges = HashSet::new();
        for &block in cfg.order().iter().filter(|&&block| destroys(body, block)) {
            roles[block] = Role::Destroys;
        }
        for site in sites {
            let points: Vec<_> =
                site.points.iter().filter(|point| cfg.is_reachable(point.0)).collect();
            for (block, role, note) in &points {
                roles[*block] = roles[*block].max(*role);
                notes[*block].push(note);
            }
            for pair in points.windows(2).filter(|_| !site.is_elided) {
                let goes_round = site.repeats && points.iter().all(|point| point.0 == pair[0].0);
                if pair[0].0 != pair[1].0 || goes_round {
                    witness_edges.extend(path(body, pair[0].0, pair[1].0));
                }
            }
        }
        for &(block, _) in &witness_edges {
            roles[block] = roles[block].max(Role::OnWitnessPath);
        }

        let titles = sites.iter().map(|site| site.title.clone());
        let title: String = [names::demangle(&ir[function].name)]
            .into_iter()
            .chain(titles)
            .map(|l| line(&l))
            .collect();
        let mut head = format!(
            "digraph {{\n  graph [label=\"{title}\" labelloc=t labeljust=l fontname=Helvetica]\n  \
             node [shape=box style=filled fontname=Courier fontsize=10]\n  edge [fontname=Helvetica fontsize=9]\n  \
             exit [shape=oval fillcolor=\"#eeeeee\"]\n"
        );
        let texts = coro_ir::text::print_blocks(ir, function);
        for (block, text) in texts.iter().filter(|&&(block, _)| cfg.is_reachable(block)) {
            let mut label = block_label(text, is_full);
            label.extend(notes[*block].iter().map(|note| line(&format!(">> {note}"))));
            _ = writeln!(
                head,
                "  b{} [label=\"{label}\" fillcolor=\"{}\"]",
                block.index(),
                roles[*block].fill()
            );
        }
        Self { body, blocks: coro_passes::post_dominator_tree(ir, function), head, witness_edges }
    }

    pub fn control_flow(&self) -> String {
        let mut dot = self.head.clone();
        for &BlockSummary { block, exit, .. } in &self.blocks {
            let terminator = &self.body[self.body.terminator(block)];
            for (index, edge) in terminator.edges.iter().enumerate() {
                let label = match &terminator.op {
                    Op::Branch => ["true", "false"][index].to_owned(),
                    Op::Suspend { .. } => ["resume", "destroy", "suspended"][index].to_owned(),
                    Op::Switch(cases) => {
                        cases.get(index).map_or("default".to_owned(), u128::to_string)
                    }
                    _ if self.body.is_landing_pad(edge.block) => "unwind".to_owned(),
                    _ => String::new(),
                };
                let mut style = String::from(if label == "unwind" { " style=dashed" } else { "" });
                if self.witness_edges.contains(&(block, edge.block)) {
                    _ = write!(style, " color=\"{WITNESS_COLOR}\" penwidth=2.5");
                }
                _ = writeln!(
                    dot,
                    "  b{} -> b{} [label=\"{label}\"{style}]",
                    block.index(),
                    edge.block.index()
                );
            }
            if let Some(how) = exit.map(exit_label) {
                _ = writeln!(dot, "  b{} -> exit [label=\"{how}\" color=gray50]", block.index());
            }
        }
        dot + "}\n"
    }

    /// Each block points to the nearest block that every path from it to an exit passes.
    pub fn post_dominators(&self) -> String {
        let mut dot = self.head.clone();
        for summary in &self.blocks {
            let parent = match summary.parent {
                PostDominator::Block(parent) => format!("b{}", parent.index()),
                PostDominator::Exit => "exit".to_owned(),
                PostDominator::None => "exit [label=\"never exits\" style=dotted]".to_owned(),
            };
            _ = writeln!(dot, "  b{} -> {parent}", summary.block.index());
        }
        dot + "}\n"
    }
}

fn exit_label(exit: Exit) -> &'static str {
    match exit {
        Exit::Return => "return",
        Exit::TailCall => "tail call",
        Exit::Rethrow => "rethrow",
        Exit::Unwind => "may throw",
        Exit::EndOfThread => "may end the thread",
        Exit::FrameEnds => "frame ends",
    }
}

fn destroys(body: &Body, block: Block) -> bool {
    body[block].insts.iter().map(|&inst| &body[inst]).any(|data| {
        data.is(Intrinsic::CoroDestroy)
            || data.is(Intrinsic::CoroDead)
            || (data.is(Intrinsic::CoroSubfnAddr) && body.as_bits(data.args[1]) == Some(1))
    })
}

/// The edges of a shortest way between two blocks. It goes round every destroy if it can.
fn path(body: &Body, from: Block, to: Block) -> Vec<(Block, Block)> {
    let search = |avoids_destroys: bool| {
        let mut came_from = SecondaryMap::<Block, Option<Block>>::new();
        let mut queue = VecDeque::from([from]);
        while let Some(block) = queue.pop_front().filter(|_| came_from[to].is_none()) {
            for next in body.edges(block).iter().map(|edge| edge.block) {
                if came_from[next].is_none() {
                    came_from[next] = Some(block);
                    queue.extend((!avoids_destroys || !destroys(body, next)).then_some(next));
                }
            }
        }
        let last = (came_from[to]?, to);
        let earlier = |&(block, _): &(Block, Block)| {
            Some((came_from[block].filter(|_| block != from)?, block))
        };
        Some(std::iter::successors(Some(last), earlier).collect())
    };
    search(true).or_else(|| search(false)).unwrap_or_default()
}

fn block_label(text: &str, is_full: bool) -> String {
    let mut lines: Vec<String> = text.lines().map(with_short_names).collect();
    if !is_full {
        for line in &mut lines {
            if line.len() > LONGEST_LINE {
                line.replace_range(line.floor_char_boundary(LONGEST_LINE - 3).., "...");
            }
        }
        if lines.len() > MOST_LINES + 1 {
            let hidden = MOST_LINES / 2..lines.len() - MOST_LINES / 2;
            let count = hidden.len();
            lines.splice(hidden, [format!("  ... {count} more")]);
        }
    }
    lines.iter().map(|text| line(text)).collect()
}

fn with_short_names(instruction: &str) -> String {
    let mut pieces = instruction.split('@');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let length = piece.find(|c: char| !c.is_ascii_alphanumeric() && !"_.$".contains(c));
        let (symbol, rest) = piece.split_at(length.unwrap_or(piece.len()));
        text.extend(["@", &names::short(symbol), rest]);
    }
    text
}

/// One left-aligned line of a quoted label. Graphviz reads entities there, and escapes.
fn line(text: &str) -> String {
    printable(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;") + "\\l"
}
