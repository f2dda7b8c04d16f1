//! Turns rising offsets into lines and columns.

use memchr::{memchr_iter, memrchr};

#[derive(Clone, Copy, Default)]
pub struct Lines {
    offset: usize,
    lines_before: u32,
    line_start: usize,
}

impl Lines {
    pub fn offset(self) -> usize {
        self.offset
    }

    pub fn advance(&mut self, source: &[u8], offset: usize) -> (u32, u32) {
        let passed = &source[self.offset..offset];
        if let Some(last) = memrchr(b'\n', passed) {
            self.lines_before += 1 + memchr_iter(b'\n', &passed[..last]).count() as u32;
            self.line_start = self.offset + last + 1;
        }
        self.offset = offset;
        (self.lines_before + 1, (offset - self.line_start) as u32 + 1)
    }
}
