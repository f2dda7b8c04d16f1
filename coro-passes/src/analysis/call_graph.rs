//! The strongly connected components of the call graph, in the bottom-up order in which passes visit them.

use coro_ir::{EntityRef, Module, Symbol};
use petgraph::graph::{DiGraph, NodeIndex};

/// The strongly connected components of a graph, each after all that it leads to.
pub(crate) fn components(
    count: usize,
    edges: impl IntoIterator<Item = (usize, usize)>,
) -> Vec<Vec<usize>> {
    let mut graph = DiGraph::<(), ()>::with_capacity(count, 0);
    for _ in 0..count {
        graph.add_node(());
    }
    for (from, to) in edges {
        graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ());
    }
    let found = petgraph::algo::kosaraju_scc(&graph);
    found.into_iter().map(|nodes| nodes.into_iter().map(NodeIndex::index).collect()).collect()
}

/// Functions that all name one another, directly or not, in order of name.
pub(crate) struct Group {
    pub functions: Vec<Symbol>,
    pub is_recursive: bool,
}

/// The defined functions, each after those that it calls or takes the address of, cycles apart.
pub(crate) fn bottom_up(module: &Module) -> Vec<Group> {
    let mut edges = Vec::new();
    let mut last_user = vec![usize::MAX; module.symbol_count()];
    let mut names_itself = vec![false; module.symbol_count()];
    for (symbol, _) in module.bodies() {
        module.for_each_reference(symbol, |to| {
            if std::mem::replace(&mut last_user[to.index()], symbol.index()) != symbol.index()
                && module.body(to).is_some()
            {
                names_itself[symbol.index()] |= to == symbol;
                edges.push((symbol.index(), to.index()));
            }
        });
    }
    let defined = |members: &Vec<usize>| module.body(Symbol::new(members[0])).is_some();
    let group = |members: Vec<usize>| {
        let is_recursive = members.len() > 1 || names_itself[members[0]];
        let mut functions: Vec<Symbol> = members.into_iter().map(Symbol::new).collect();
        functions.sort_by_key(|&symbol| &module[symbol].name);
        Group { functions, is_recursive }
    };
    components(module.symbol_count(), edges).into_iter().filter(defined).map(group).collect()
}
