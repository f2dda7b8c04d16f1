//! What driver.c defines for the generated code.

use cranelift_codegen::ir::AbiParam;
use cranelift_codegen::ir::types::I64;
use cranelift_module::{DataId, FuncId, Linkage, Module};

/// driver.c says what each does.
pub struct Host {
    pub(super) note: FuncId,
    pub(super) touch: FuncId,
    pub(super) launder: FuncId,
    pub(super) scramble: FuncId,
    pub(super) raise: FuncId,
    pub(super) global: DataId,
    pub(super) thread_local: DataId,
}

impl Host {
    pub fn declare(module: &mut dyn Module) -> Self {
        let mut function = |name, params, returns| {
            let mut signature = module.make_signature();
            signature.params = vec![AbiParam::new(I64); params];
            signature.returns = vec![AbiParam::new(I64); returns];
            module.declare_function(name, Linkage::Import, &signature).expect("the name is new")
        };
        let [note, touch, launder] = ["note", "touch", "launder"].map(|name| function(name, 1, 1));
        let (scramble, raise) = (function("scramble", 0, 0), function("raise_tag", 2, 1));
        let [global, thread_local] =
            [("global", false), ("per_thread", true)].map(|(name, tls)| {
                module.declare_data(name, Linkage::Import, true, tls).expect("the name is new")
            });
        Self { note, touch, launder, scramble, raise, global, thread_local }
    }
}
