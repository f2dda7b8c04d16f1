//! Runs one batch through the compiler: import, the passes, and back to Cranelift's IR.

use std::collections::HashMap;

use coro_backend::Origin;
use coro_backend::cranelift_codegen::ir::{self, ExternalName, Function, SourceLoc, types};
use coro_backend::cranelift_module::{DataId, FuncId, Linkage, Module, ModuleDeclarations};
use coro_clif::{Environment, External, Role, Unit};
use coro_ir::{Loc, Protocol};

use super::host::HostFunctions;
use super::selection::{Known, Selection};
use crate::{Error, Options, Report, Result};

type Locate = dyn Fn(SourceLoc) -> (String, u32, u32) + Send + Sync;

pub(super) struct Settings {
    pub options: Options,
    pub locate: Option<Box<Locate>>,
    pub rethrow: Option<FuncId>,
    pub has_collector: bool,
}

pub(super) fn lower(
    selection: &Selection,
    known: &Known,
    host: &HostFunctions,
    settings: &Settings,
    module: &mut dyn Module,
) -> Result<(Vec<(FuncId, Function)>, Report)> {
    if selection.compiled.is_empty() {
        return Ok(Default::default());
    }
    coro_backend::check_isa(module.isa()).map_err(Error::from_backend)?;
    settings.rethrow.map_or(Ok(()), |id| check_rethrow(module, id))?;
    let declarations = module.declarations();
    let unit = |id: FuncId, role| {
        let declaration = declarations.get_function_decl(id);
        let role =
            if declaration.linkage == Linkage::Preemptible { Role::Replaceable } else { role };
        Unit {
            name: declaration.linkage_name(id).into(),
            function: known.function(selection, id),
            role,
        }
    };
    let compiled = selection.compiled.iter().map(|&id| unit(id, Role::Definition));
    let mut units: Vec<Unit> =
        compiled.chain(selection.copied.iter().map(|&id| unit(id, Role::Copy))).collect();
    let counts = [declarations.get_functions().count(), declarations.get_data_objects().count()];
    let import = |units: &[Unit]| {
        let origin = Origin { rethrow: settings.rethrow, ..Origin::default() };
        let places = HashMap::new();
        let mut environment =
            UserModule { declarations, counts, units, host, settings, places, origin };
        let imported = coro_clif::import(units, module.isa().into(), &mut environment);
        imported.map(|imported| (imported, environment.origin))
    };
    // A copy only helps the proofs. One that cannot pass through is called like any function, and is no error.
    let imported = import(&units).or_else(|_| {
        units.retain(|unit| unit.role != Role::Copy || import(std::slice::from_ref(unit)).is_ok());
        import(&units)
    });
    let (imported, mut origin) = imported.map_err(Error::from_source)?;
    origin.imports = imported.imports;
    origin.functions =
        imported.symbols.into_iter().zip(selection.compiled.iter().copied()).collect();
    let regions = units.iter().flat_map(|unit| unit.function.dfg.alias_regions.iter());
    origin.regions = regions.map(|(_, region)| (region.user_id, region.clone())).collect();

    let mut lowered = crate::Module::verified(imported.module)?.lower(&settings.options)?;
    lowered.report.warnings = std::mem::take(&mut lowered.ir.warnings);
    let functions = coro_backend::functions(lowered.ir, origin, module);
    Ok((functions.map_err(Error::from_backend)?, lowered.report))
}

fn check_rethrow(module: &dyn Module, id: FuncId) -> Result<()> {
    let (declaration, convention) =
        (module.declarations().get_function_decl(id), module.isa().default_call_conv());
    if !convention.supports_exceptions() {
        return Err(Error::new(format!(
            "an exception cannot leave a coroutine here, because `{convention}` has no exceptions in Cranelift"
        )));
    }
    if declaration.signature.params != [ir::AbiParam::new(types::I64); 2] {
        let name = declaration.linkage_name(id);
        return Err(Error::new(format!(
            "`{name}` is to throw an exception on, so it has to take two `i64`s"
        )));
    }
    Ok(())
}

struct UserModule<'a> {
    declarations: &'a ModuleDeclarations,
    /// Of the functions and of the data objects.
    counts: [usize; 2],
    units: &'a [Unit<'a>],
    host: &'a HostFunctions,
    settings: &'a Settings,
    places: HashMap<(usize, SourceLoc), Loc>,
    origin: Origin,
}

impl UserModule<'_> {
    /// The name and linkage of a symbol of the module's.
    fn declaration(&self, external: &External) -> Option<(String, Linkage)> {
        let External::User(name) = external else { return None };
        if name.index as usize >= *self.counts.get(name.namespace as usize)? {
            return None;
        }
        Some(if name.namespace == 0 {
            let id = FuncId::from_u32(name.index);
            let declaration = self.declarations.get_function_decl(id);
            (declaration.linkage_name(id).into(), declaration.linkage)
        } else {
            let id = DataId::from_u32(name.index);
            let declaration = self.declarations.get_data_decl(id);
            (declaration.linkage_name(id).into(), declaration.linkage)
        })
    }
}

impl Environment for UserModule<'_> {
    fn name(&self, external: &External) -> Result<String, String> {
        match external {
            External::User(name) => match self.declaration(external) {
                Some((name, _)) => Ok(name),
                None => Err(format!("the module does not declare `{name}`")),
            },
            External::Other(ExternalName::TestCase(name)) if name.raw().starts_with(b"coro_") => {
                Err(format!("there is no marker `{name}`"))
            }
            External::Other(name) => Ok(name.display(None).to_string()),
        }
    }

    fn may_be_null(&self, external: &External) -> bool {
        // A JIT gives an import whatever address its look-up returns.
        self.declaration(external).is_some_and(|(_, linkage)| !linkage.is_final())
    }

    fn protocol(&self, name: &str) -> Option<Protocol> {
        self.host.protocol(name)
    }

    fn can_rethrow(&self) -> bool {
        self.settings.rethrow.is_some()
    }

    fn has_collector(&self) -> bool {
        self.settings.has_collector
    }

    /// Each `SourceLoc` gets a place of its own, so that the back end can give it back.
    fn place(&mut self, module: &mut coro_ir::Module, unit: usize, inst: Option<ir::Inst>) -> Loc {
        let Unit { name, function, .. } = &self.units[unit];
        let source = match inst {
            Some(inst) => function.srcloc(inst),
            None => function.params.base_srcloc(),
        };
        *self.places.entry((unit, source)).or_insert_with(|| {
            let (file, line, column) = match &self.settings.locate {
                _ if source.is_default() => (name.clone(), 0, 0),
                Some(locate) => locate(source),
                None => (name.clone(), source.bits(), 0),
            };
            let file = module.add_file(&file);
            let mut loc = Loc::new(file, line, column);
            if *self.origin.locations.entry(loc).or_insert(source) != source {
                loc = Loc::new(module.add_file_again(file), line, column);
                self.origin.locations.insert(loc, source);
            }
            loc
        })
    }
}
