//! A control-flow graph that one pass hands to the next, since most leave it as it is.

use std::cell::OnceCell;
use std::ops::Deref;

use coro_ir::Body;
use coro_ir::cfg::Cfg;
use coro_ir::dominators::Dominators;

/// The body that it describes has no unreachable blocks. A pass that moves an edge makes a new one.
pub(crate) struct KeptCfg {
    cfg: Cfg,
    dominators: OnceCell<Dominators>,
}

impl KeptCfg {
    /// `edit::remove_unreachable` makes one for any body.
    pub fn new(body: &Body, cfg: Cfg) -> Self {
        debug_assert!(body.live_blocks().all(|block| cfg.is_reachable(block)));
        Self { cfg, dominators: OnceCell::new() }
    }

    pub fn dominators(&self, body: &Body) -> &Dominators {
        self.dominators.get_or_init(|| Dominators::new(body, &self.cfg))
    }
}

impl Deref for KeptCfg {
    type Target = Cfg;

    fn deref(&self) -> &Cfg {
        &self.cfg
    }
}
