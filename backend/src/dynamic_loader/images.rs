//! Symbol interposition: reads the ELF images that are loaded in this process, and patches their relocations.
//!
//! A linked program's definitions come before every library's, which is how it replaces `operator new` or
//! `malloc`. The system's loader knows nothing of generated code, so we repoint the libraries' references.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;

use coro_ir::{Linkage, Module, Symbol};
use cranelift_object::object::{NativeEndian, elf};
use libc::{Elf64_Phdr, dl_phdr_info};

/// The relocations that put a symbol's plain address in a word. The targets' numbers do not overlap.
const ADDRESS_RELOCATIONS: [u32; 6] = [
    elf::R_X86_64_64,
    elf::R_X86_64_GLOB_DAT,
    elf::R_X86_64_JUMP_SLOT,
    elf::R_AARCH64_ABS64,
    elf::R_AARCH64_GLOB_DAT,
    elf::R_AARCH64_JUMP_SLOT,
];

type Dynamic = elf::Dyn64<NativeEndian>;
type Relocation = elf::Rela64<NativeEndian>;

/// Names one thread-local of a library, for any thread.
#[repr(C)]
pub(super) struct ThreadLocalIndex {
    library: usize,
    offset: usize,
}

/// A word of a library that is to hold the address of one of the module's definitions.
pub(crate) struct Reference {
    pub symbol: Symbol,
    word: usize,
    addend: isize,
    is_read_only: bool,
}

/// The executable or a shared library, as it is mapped.
struct Image<'a> {
    info: &'a dl_phdr_info,
    segments: &'a [Elf64_Phdr],
}

fn for_each_image(mut visit: impl FnMut(Image)) {
    type Visitor<'a> = &'a mut dyn FnMut(Image);
    unsafe extern "C" fn each(info: *mut dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: the loader passes a filled-in record, and the visitor from below.
        unsafe {
            let segments = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (*visitor.cast::<Visitor>())(Image { info: &*info, segments });
        }
        0
    }
    let mut visitor: Visitor = &mut visit;
    // SAFETY: the visitor outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visitor).cast()) };
}

impl Image<'_> {
    fn base(&self) -> usize {
        self.info.dlpi_addr as usize
    }

    fn ranges(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.segments.iter().filter(move |segment| segment.p_type == kind).map(|segment| {
            let start = self.base() + segment.p_vaddr as usize;
            (start..start + segment.p_memsz as usize, segment.p_flags)
        })
    }

    fn holds(&self, address: usize) -> bool {
        self.ranges(elf::PT_LOAD).any(|(range, _)| range.contains(&address))
    }

    fn dynamic_entry(&self, tag: i64) -> Option<usize> {
        let (range, _) = self.ranges(elf::PT_DYNAMIC).next()?;
        let count = range.len() / size_of::<Dynamic>();
        // SAFETY: the segment is mapped, and is an array of these.
        let entries = unsafe { std::slice::from_raw_parts(range.start as *const Dynamic, count) };
        let mut entries =
            entries.iter().take_while(|entry| entry.d_tag.get(NativeEndian) != elf::DT_NULL);
        let entry = entries.find(|entry| entry.d_tag.get(NativeEndian) == tag)?;
        Some(entry.d_val.get(NativeEndian) as usize)
    }

    /// The address of the table with this tag. The system's loader has already added the image's base to the
    /// entry, unless the dynamic section is read-only.
    fn table(&self, tag: i64) -> Option<usize> {
        let value = self.dynamic_entry(tag)?;
        Some(if self.holds(value) { value } else { self.base() + value })
    }

    fn relocations(&self) -> impl Iterator<Item = &Relocation> {
        let tables = [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)];
        let tables = tables.into_iter().filter_map(|(start, size)| {
            let count = self.dynamic_entry(size)? / size_of::<Relocation>();
            // SAFETY: the loader has read the same table, and both targets use this form of entry.
            Some(unsafe {
                std::slice::from_raw_parts(self.table(start)? as *const Relocation, count)
            })
        });
        tables.flatten()
    }

    fn find_references(&self, module: &Module, found: &mut Vec<Reference>) -> Option<()> {
        let symbols = self.table(elf::DT_SYMTAB)? as *const elf::Sym64<NativeEndian>;
        let names = self.table(elf::DT_STRTAB)? as *const c_char;
        let is_mips64el = false;
        for reloc in self.relocations() {
            if !ADDRESS_RELOCATIONS.contains(&reloc.r_type(NativeEndian, is_mips64el)) {
                continue;
            }
            // SAFETY: a relocation names an entry of the symbol table, and that a string.
            let (entry, name) = unsafe {
                let entry = &*symbols.add(reloc.r_sym(NativeEndian, is_mips64el) as usize);
                (entry, CStr::from_ptr(names.add(entry.st_name.get(NativeEndian) as usize)))
            };
            let Some(symbol) = name.to_str().ok().and_then(|name| module.lookup(name)) else {
                continue;
            };
            let data = &module[symbol];
            let word = self.base() + reloc.r_offset.get(NativeEndian) as usize;
            let takes_its_place = match data.linkage {
                Linkage::External | Linkage::Weak => true,
                // A library that has an equivalent copy keeps it.
                Linkage::LinkOnceOdr | Linkage::WeakOdr => {
                    entry.st_shndx.get(NativeEndian) == elf::SHN_UNDEF
                }
                Linkage::Internal | Linkage::AvailableExternally => false,
            };
            let is_writable = self
                .ranges(elf::PT_LOAD)
                .any(|(range, flags)| range.contains(&word) && flags & elf::PF_W != 0);
            if takes_its_place && data.is_defined() && !data.is_hidden() && is_writable {
                // The loader protects only the pages that end within the range.
                let is_read_only = self
                    .ranges(elf::PT_GNU_RELRO)
                    .any(|(range, _)| (page_of(range.start)..page_of(range.end)).contains(&word));
                let addend = reloc.r_addend.get(NativeEndian) as isize;
                found.push(Reference { symbol, word, addend, is_read_only });
            }
        }
        Some(())
    }
}

fn page_size() -> usize {
    // SAFETY: it only reads a setting.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn page_of(address: usize) -> usize {
    address & !(page_size() - 1)
}

/// The libraries' references to symbols that the module defines. Those of the compiler's own image and of the
/// system's loader are left out, because both hold memory from the real `malloc`.
pub(crate) fn references_to(module: &Module) -> Vec<Reference> {
    // SAFETY: it only reads what the kernel passed to the process.
    let loader = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
    let mut found = Vec::new();
    for_each_image(|image| {
        if !image.holds(references_to as *const () as usize) && !image.holds(loader) {
            image.find_references(module, &mut found);
        }
    });
    found
}

impl Reference {
    /// # Safety
    /// The definition at `address` can stand in for the symbol until the process ends.
    pub unsafe fn point_to(&self, address: usize) -> std::io::Result<()> {
        let protect = |access| {
            let page = page_of(self.word) as *mut c_void;
            // SAFETY: the page holds only data, and stays readable.
            let failed =
                self.is_read_only && unsafe { libc::mprotect(page, page_size(), access) } != 0;
            if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
        };
        protect(libc::PROT_READ | libc::PROT_WRITE)?;
        // SAFETY: the word is writable now, and the caller vouches for its new value.
        unsafe {
            (self.word as *mut usize).write_unaligned(address.wrapping_add_signed(self.addend))
        };
        protect(libc::PROT_READ)
    }
}

/// Identifies a library's thread-local, given the address of this thread's instance of it.
pub(super) fn thread_local_index(address: usize) -> Option<ThreadLocalIndex> {
    let mut found = None;
    for_each_image(|image| {
        let size = image.ranges(elf::PT_TLS).next().map_or(0, |(range, _)| range.len());
        let offset = address.wrapping_sub(image.info.dlpi_tls_data as usize);
        if offset < size {
            found = Some(ThreadLocalIndex { library: image.info.dlpi_tls_modid, offset });
        }
    });
    found
}
