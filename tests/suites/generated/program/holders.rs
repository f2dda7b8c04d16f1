//! Statements that keep handles as libraries do: in optionals, shared and type-erased holders, and queues.

use super::function::Kind;
use super::writer::{Item, Statement, Writer, emit, value};

pub const STATEMENTS: &[(usize, Statement)] = &[
    (2, optional),
    (1, erased),
    (1, shared),
    (2, owner_with_public_field),
    (2, queue),
    (2, destroy_in_both_arms),
    (2, mailbox),
    (1, hand_made_frame),
];

impl Writer<'_> {
    pub fn new_mailbox(&mut self) -> String {
        let mailbox = self.scoped_slot(8, 8);
        emit!(self, "store ptr null, {mailbox}");
        self.offer(Item::Mailbox(mailbox.clone()));
        mailbox
    }
}

fn mailbox(w: &mut Writer) -> Option<()> {
    w.new_mailbox();
    Some(())
}

/// A slot, or its later part, that passes for a coroutine. Resuming it publishes a handle, and destroying it destroys that.
fn hand_made_frame(w: &mut Writer) -> Option<()> {
    let maker = w.callee(Kind::gives_handle)?;
    let (handle, offset) = (w.make(maker), w.random.one_of(&[0, 16]));
    let frame = value!(w, "ptradd {}, {offset}", w.scoped_slot(offset + 48, 8));
    let fields =
        ["ptr @publish_held", "ptr @end_held", "i64 3", "ptr null", "ptr @numbers", &handle];
    for (index, field) in fields.into_iter().enumerate() {
        emit!(w, "store {field}, {frame}+{}", 8 * index);
    }
    w.offer(Item::Handle(frame.clone()));
    w.defer(move |w| w.destroy(&frame));
    w.use_new_handle();
    Some(())
}

/// A flag says whether the handle is there. Without it the handle is undef, or stale.
fn optional(w: &mut Writer) -> Option<()> {
    let maker = w.callee(Kind::gives_handle)?;
    let holder = w.scoped_slot(16, 8);
    emit!(w, "store false, {holder}+8");
    let own = holder.clone();
    let reset = move |w: &mut Writer| {
        let is_engaged = value!(w, "load i1 {own}+8");
        w.when(&is_engaged, |w| {
            emit!(w, "store false, {own}+8");
            let handle = value!(w, "load ptr {own}");
            w.destroy(&handle);
        });
    };
    w.defer_carelessly(reset.clone());
    let rounds = w.random.one_of(&["1", "3"]);
    w.counted_loop(rounds, |w, _| {
        let is_engaged = value!(w, "load i1 {holder}+8");
        w.when(&is_engaged, |w| {
            let handle = value!(w, "load ptr {holder}");
            w.use_directly(&handle);
        });
        let condition = w.condition();
        w.when(&condition, |w| {
            let is_reset_first = w.random.percent(70);
            if is_reset_first {
                reset(w);
            }
            let handle = w.make(maker);
            if !is_reset_first {
                reset(w);
            }
            emit!(w, "store {handle}, {holder}");
            emit!(w, "store true, {holder}+8");
        });
    });
    Some(())
}

/// The holder has the function that ends its coroutine. One of them leaves it alone.
fn erased(w: &mut Writer) -> Option<()> {
    let maker = w.callee(Kind::gives_handle)?;
    let (handle, holder) = (w.make(maker), w.scoped_slot(16, 8));
    let other = w.random.one_of(&["@dispose", "@dispose", "@identity", "@unseen_destroy"]);
    emit!(w, "store {handle}, {holder}");
    emit!(w, "store {}, {holder}+8", value!(w, "select {}, ptr @dispose, {other}", w.condition()));
    w.defer(move |w| {
        let (function, held) = (value!(w, "load ptr {holder}+8"), value!(w, "load ptr {holder}"));
        emit!(w, "call {function}({held}) as (ptr)");
    });
    w.offer(Item::Handle(handle));
    w.use_new_handle();
    Some(())
}

/// A count of references on the heap. One of them may go to a mailbox, and then the count stays above zero.
fn shared(w: &mut Writer) -> Option<()> {
    let maker = w.callee(Kind::gives_handle)?;
    let (handle, block) = (w.make(maker), value!(w, "call @malloc(16)"));
    emit!(w, "store {handle}, {block}");
    emit!(w, "store i32 0, {block}+8");
    let add_reference = |w: &mut Writer| {
        emit!(w, "store {}, {block}+8", value!(w, "add {}, 1", value!(w, "load i32 {block}+8")));
    };
    for _ in 0..=w.random.below(2) {
        add_reference(w);
        let block = block.clone();
        w.defer(move |w| emit!(w, "call @drop_reference({block})"));
    }
    if w.random.percent(40) {
        let condition = w.condition();
        w.when(&condition, |w| {
            add_reference(w);
            emit!(w, "store {}, {}", value!(w, "load ptr {block}"), w.mailbox());
        });
    }
    w.offer(Item::Handle(handle));
    w.use_new_handle();
    Some(())
}

/// An owner beside a field whose address is published. Unknown code may step from the field to the owner.
fn owner_with_public_field(w: &mut Writer) -> Option<()> {
    let maker = w.callee(Kind::gives_handle)?;
    let (handle, holder) = (w.make(maker), w.scoped_slot(16, 8));
    emit!(w, "store {handle}, {holder}");
    emit!(w, "store i64 0x5afe00000004, {holder}+8");
    let owner = holder.clone();
    w.defer(move |w| w.destroy_held(&owner));
    w.remember(&format!("{holder}+8"), 100);
    w.offer(Item::Owner(holder));
    w.use_new_handle();
    match w.random.below(3) {
        0 => emit!(w, "call @steal_beside_remembered()"),
        1 => emit!(w, "call @bump({})", value!(w, "load ptr @remembered")),
        _ => {}
    }
    Some(())
}

/// Two coroutines in an array, from one site or from two. Loops run them, and destroy them.
fn queue(w: &mut Writer) -> Option<()> {
    let maker = w.callee(Kind::gives_handle)?;
    let array = w.scoped_slot(16, 8);
    let element = |w: &mut Writer, index: &str| {
        value!(w, "ptradd {array}, {}", value!(w, "zext {} to i64", value!(w, "shl {index}, 3")))
    };
    let is_one_site = w.random.percent(40);
    if is_one_site {
        w.counted_loop("2", |w, index| emit!(w, "store {}, {}", w.make(maker), element(w, index)));
    } else {
        for offset in [0, 8] {
            emit!(w, "store {}, {array}+{offset}", w.make(maker));
        }
    }
    let destroys = w.random.percent(70);
    w.counted_loop("2", |w, index| {
        let handle = value!(w, "load ptr {}", element(w, index));
        w.use_directly(&handle);
        if destroys {
            w.destroy(&handle);
        }
    });
    Some(())
}

/// No cleanup stands behind this coroutine: each arm destroys it, or one hands it on.
fn destroy_in_both_arms(w: &mut Writer) -> Option<()> {
    let maker = w.callee(Kind::gives_handle).filter(|_| w.may_nest().is_some())?;
    let (handle, mailbox) = (w.make(maker), w.mailbox());
    let (condition, arms, join) = (w.condition(), [w.name("arm"), w.name("arm")], w.name("join"));
    let is_published = w.random.percent(50);
    if is_published {
        emit!(w, "store {handle}, {mailbox}");
    }
    emit!(w, "branch {condition}, {}", arms.join(", "));
    for arm in &arms {
        w.open(arm, &[]);
        w.scoped(|w| {
            w.offer(Item::Handle(handle.clone()));
            w.random_statements(1);
        });
        if w.random.percent(85) {
            if is_published {
                emit!(w, "store ptr null, {mailbox}");
            }
            w.destroy(&handle);
        }
        emit!(w, "jump {join}");
    }
    w.open(&join, &[]);
    Some(())
}
