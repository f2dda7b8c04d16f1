//! `.eh_frame`: how to leave each function, and where its handlers are described.

use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::systemv;
use gimli::write::{Address, CallFrameInstruction, EhFrame, FrameDescriptionEntry, FrameTable};
use gimli::{DW_EH_PE_absptr, DW_EH_PE_indirect, DW_EH_PE_pcrel, DW_EH_PE_sdata4};

use crate::Error;
use crate::section::Section;

#[derive(Clone, Copy)]
pub(crate) enum Pointers {
    /// For tables that are data of a Cranelift module.
    Absolute,
    /// For a read-only section.
    Relative,
}

/// How to leave one function.
pub(crate) enum Unwind {
    Cranelift(systemv::UnwindInfo),
    /// Each step takes effect at its offset.
    Own {
        size: u32,
        steps: Vec<(u32, CallFrameInstruction)>,
    },
}

impl Unwind {
    pub fn entry(&self, start: Address) -> FrameDescriptionEntry {
        match self {
            Self::Cranelift(info) => info.to_fde(start),
            Self::Own { size, steps } => {
                let mut entry = FrameDescriptionEntry::new(start, *size);
                for (offset, step) in steps {
                    entry.add_instruction(*offset, step.clone());
                }
                entry
            }
        }
    }
}

/// `personality` is the place of a word that holds the routine's address. Frames with handlers need it.
pub(crate) fn write_frames(
    isa: &dyn TargetIsa,
    pointers: Pointers,
    personality: Option<Address>,
    frames: Vec<FrameDescriptionEntry>,
) -> Result<Section, Error> {
    let encoding = match pointers {
        Pointers::Absolute => DW_EH_PE_absptr,
        Pointers::Relative => DW_EH_PE_pcrel | DW_EH_PE_sdata4,
    };
    let mut table = FrameTable::default();
    let mut common = isa.create_systemv_cie().expect("both targets unwind by DWARF");
    common.fde_address_encoding = encoding;
    let plain = table.add_cie(common.clone());
    common.personality = personality.map(|address| (DW_EH_PE_indirect | encoding, address));
    common.lsda_encoding = Some(encoding);
    let with_handlers = table.add_cie(common);
    for frame in frames {
        table.add_fde(if frame.lsda.is_some() { with_handlers } else { plain }, frame);
    }
    let mut section = EhFrame(Section::default());
    table.write_eh_frame(&mut section)?;
    Ok(section.0)
}
