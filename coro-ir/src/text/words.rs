//! The words of the flag sets. A word for several flags comes before its parts, so the printer prefers it.

use bitflags::Flags;

use crate::{AccessHints, CallHints, Effects, FrameFlags, FunctionHints, Guarantees};

pub(super) trait Words: Flags + Copy {
    const WORDS: &[(&str, Self)];

    fn named(word: &str) -> Option<Self> {
        Self::WORDS.iter().find(|(own, _)| *own == word).map(|&(_, flags)| flags)
    }

    /// Writes each word after a space.
    fn write(mut self, out: &mut String) {
        for &(word, flags) in Self::WORDS {
            if self.contains(flags) {
                self.remove(flags);
                out.push(' ');
                out.push_str(word);
            }
        }
    }
}

impl Words for Effects {
    const WORDS: &[(&str, Self)] = &[
        ("pure", Self::PURE),
        ("simple", Self::SIMPLE),
        ("nomemory", Self::NO_MEMORY),
        ("noread", Self::NO_READ),
        ("nowrite", Self::NO_WRITE),
        ("argmemory", Self::ARG_MEMORY),
        ("nounwind", Self::NO_UNWIND),
        ("willreturn", Self::WILL_RETURN),
        ("nosync", Self::NO_SYNC),
        ("nofree", Self::NO_FREE),
        ("nocallback", Self::NO_CALLBACK),
        ("speculatable", Self::SPECULATABLE),
        ("noreturn", Self::NO_RETURN),
    ];
}

impl Words for Guarantees {
    const WORDS: &[(&str, Self)] = &[
        ("nocapture", Self::NO_CAPTURE),
        ("readonly", Self::READ_ONLY),
        ("noundef", Self::NO_UNDEF),
        ("nonnull", Self::NON_NULL),
    ];
}

impl Words for FunctionHints {
    const WORDS: &[(&str, Self)] = &[
        ("noinline", Self::NO_INLINE),
        ("alwaysinline", Self::ALWAYS_INLINE),
        ("cold", Self::COLD),
        ("nobuiltin", Self::NO_BUILTIN),
        ("side_stack", Self::SIDE_STACK),
        ("destroyed_when_done", Self::DESTROYED_WHEN_DONE),
    ];
}

impl Words for CallHints {
    const WORDS: &[(&str, Self)] = &[
        ("noinline", Self::NO_INLINE),
        ("elide_safe", Self::ELIDE_SAFE),
        ("must_elide", Self::MUST_ELIDE),
        ("in_storage", Self::IN_STORAGE),
        ("unlinked", Self::UNLINKED),
    ];
}

impl Words for AccessHints {
    const WORDS: &[(&str, Self)] =
        &[("aligned", Self::ALIGNED), ("readonly", Self::READ_ONLY), ("can_move", Self::CAN_MOVE)];
}

impl Words for FrameFlags {
    const WORDS: &[(&str, Self)] = &[
        ("on_stack", Self::ON_STACK),
        ("rare", Self::RARE),
        ("many_parents", Self::MANY_PARENTS),
        ("must_elide", Self::MUST_ELIDE),
        ("recursive", Self::RECURSIVE),
        ("no_side_stack", Self::NO_SIDE_STACK),
        ("unplaced", Self::UNPLACED),
        ("linked", Self::LINKED),
        ("instrumented", Self::INSTRUMENTED),
    ];
}

#[cfg(test)]
mod tests {
    use super::*;

    fn each_flag_has_a_word<T: Words>() {
        for flag in T::FLAGS {
            let has_word = T::WORDS.iter().any(|(_, flags)| flags.bits() == flag.value().bits());
            assert!(has_word, "{} has no word", flag.name());
        }
    }

    #[test]
    fn every_flag_has_a_word() {
        each_flag_has_a_word::<Effects>();
        each_flag_has_a_word::<Guarantees>();
        each_flag_has_a_word::<FunctionHints>();
        each_flag_has_a_word::<CallHints>();
        each_flag_has_a_word::<FrameFlags>();
        each_flag_has_a_word::<AccessHints>();
    }
}
