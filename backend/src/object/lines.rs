//! DWARF line tables, with just enough around them for a debugger or a profiler to use them.

use coro_ir::{File, Loc, SecondaryMap};
use cranelift_object::object::SectionKind;
use gimli::write::{
    Address, AttributeValue, DwarfUnit, FileId, LineProgram, LineString, Range, RangeList,
    RelocationTarget, Sections,
};
use gimli::{Encoding, Format, LineEncoding};
use rustc_hash::FxHashMap;

use super::ObjectFile;
use crate::Error;
use crate::compile::Code;
use crate::section::Section;

const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };
/// Paths stay as the input gives them, so that the object does not depend on where it was built.
const DIRECTORY: &[u8] = b".";

impl ObjectFile<'_> {
    pub(super) fn add_line_tables(&mut self, code: &[Code]) -> Result<(), Error> {
        let place = |code: &Code| self.place(self.emitted.id(code.symbol));
        let (texts, starts): (Vec<_>, Vec<u64>) = code.iter().map(place).unzip();
        let Some(mut dwarf) = self.describe(code, &starts) else { return Ok(()) };
        let mut sections = Sections::new(Section::default());
        dwarf.write(&mut sections)?;
        let mut placed = FxHashMap::default();
        sections.for_each(|id, contents| {
            if !contents.bytes.slice().is_empty() {
                let object = self.object();
                let section = object.add_section(Vec::new(), id.name().into(), SectionKind::Debug);
                placed.insert(id, section);
            }
            Ok::<_, Error>(())
        })?;
        sections.for_each(|id, contents| {
            let Some(&section) = placed.get(&id) else { return Ok(()) };
            self.fill(section, 1, contents, |target| match target {
                RelocationTarget::Symbol(index) => texts[index],
                RelocationTarget::Section(other) => placed[&other],
            })
        })
    }

    /// Gives nothing if no code has a source location. Symbol `n` stands for the section of function `n`.
    fn describe(&self, code: &[Code], starts: &[u64]) -> Option<DwarfUnit> {
        let module = &self.program.module;
        // DWARF has no way to write an empty name, or one with a zero byte.
        let string =
            |text: &str| if text.is_empty() { "?".into() } else { text.replace('\0', "?") };
        let path = |file| string(module.file_name(file)).into_bytes();
        let is_main = |code: &&Code| &*module[code.symbol].name == "main";
        let mut candidates = code.iter().filter(is_main).chain(code);
        let first_file = candidates.find_map(|code| module[code.symbol].loc.file.expand());
        let first_file =
            first_file.or(code.iter().find_map(|code| code.lines.first()?.1.file.expand()))?;

        let mut dwarf = DwarfUnit::new(ENCODING);
        let (directory, name) =
            (LineString::String(DIRECTORY.into()), LineString::String(path(first_file)));
        let mut program =
            LineProgram::new(ENCODING, LineEncoding::default(), directory, None, name, None);
        let mut files = SecondaryMap::<File, Option<FileId>>::new();
        let root = dwarf.unit.root();
        let mut ranges = Vec::new();
        for (index, code) in code.iter().enumerate() {
            let (data, size) = (&module[code.symbol], code.bytes.len() as u64);
            let start = Address::Symbol { symbol: index, addend: starts[index] as i64 };
            ranges.push(Range::StartLength { begin: start, length: size });
            let entry = dwarf.unit.add(root, gimli::DW_TAG_subprogram);
            let entry = dwarf.unit.get_mut(entry);
            let name = AttributeValue::String(string(&data.name).into());
            // A debugger demangles only a linkage name.
            let is_mangled = data.name.starts_with("_Z");
            entry.set(if is_mangled { gimli::DW_AT_linkage_name } else { gimli::DW_AT_name }, name);
            entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(start));
            entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(size));

            let opening = Some(data.loc).filter(|loc| loc.is_known());
            let Some(opening) = opening.or(code.lines.first().map(|&(_, loc)| loc)) else {
                continue;
            };
            program.begin_sequence(Some(start));
            for &(offset, Loc { file, line, column, .. }) in
                [(0, opening)].iter().chain(&code.lines)
            {
                let file = file.expect("a known location has a file");
                let file = *files[file].get_or_insert_with(|| {
                    program.add_file(
                        LineString::String(path(file)),
                        program.default_directory(),
                        None,
                    )
                });
                let row = program.row();
                (row.address_offset, row.file) = (offset.into(), file);
                (row.line, row.column) = (line.into(), column.into());
                program.generate_row();
            }
            program.end_sequence(size);
        }
        dwarf.unit.line_program = program;

        let ranges = dwarf.unit.ranges.add(RangeList(ranges));
        let unit = dwarf.unit.get_mut(root);
        unit.set(gimli::DW_AT_producer, AttributeValue::String("coroc".into()));
        unit.set(gimli::DW_AT_name, AttributeValue::String(path(first_file)));
        unit.set(gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C_plus_plus));
        unit.set(gimli::DW_AT_comp_dir, AttributeValue::String(DIRECTORY.into()));
        unit.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
        unit.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
        Some(dwarf)
    }
}
