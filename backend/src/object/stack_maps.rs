//! The section from which a collector reads the stack maps. `include/coroc.h` has its layout.

use cranelift_object::object::{RelocationKind, SectionKind, write};

use super::{ObjectFile, flags};
use crate::Error;
use crate::compile::Code;

/// A linker marks the ends of a section whose name is an identifier of C's.
const SECTION: &str = "coroc_stack_maps";

impl ObjectFile<'_> {
    pub(super) fn add_stack_maps(&mut self, code: &[Code]) -> Result<(), Error> {
        if code.iter().all(|code| code.stack_maps.is_empty()) {
            return Ok(());
        }
        // It is writable, so that the loader can relocate it.
        let section = self.object().add_section(Vec::new(), SECTION.into(), SectionKind::Data);
        for code in code {
            let (text, start) = self.place(self.emitted.id(code.symbol));
            let symbol = self.object().section_symbol(text);
            for (end, root) in code
                .stack_maps
                .iter()
                .flat_map(|(end, roots)| roots.iter().map(move |root| (end, root)))
            {
                let entry =
                    [0, 0, root.offset, root.is_routine.into()].map(u32::to_le_bytes).concat();
                let offset = self.object().append_section_data(section, &entry, 8);
                let (addend, flags) =
                    ((start + u64::from(*end)) as i64, flags(RelocationKind::Absolute, 8));
                self.object()
                    .add_relocation(section, write::Relocation { offset, symbol, addend, flags })?;
            }
        }
        Ok(())
    }
}
