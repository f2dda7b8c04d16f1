//! The function that the driver calls, and that runs the body to its end.

use coroc::cranelift::CoroBuilder;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Value};

use super::memory::ITEM;
use super::writer::Writer;
use super::{Owner, Role};

impl Writer<'_> {
    pub fn entry(&mut self, owner: Owner) {
        // To C the pinned register is callee-saved.
        let (saved, zero) = (self.b.ins().get_pinned_reg(I64), self.b.ins().iconst(I64, 0));
        self.b.ins().set_pinned_reg(zero);
        self.declare_memory();
        let (id, body) = self.context.callees[0];
        let args = self.arguments(body, false);
        let result = self.call(id, &args)[0];
        if self.is_marked() && body.is_coroutine() {
            self.drive(result, body.role, owner);
        }
        self.observe_slots();
        self.b.ins().set_pinned_reg(saved);
        self.b.ins().return_(&[if body.is_coroutine() { zero } else { result }]);
    }

    /// A task that awaits the body, and tells the host its result.
    pub fn awaiter(&mut self) {
        self.open();
        self.declare_memory();
        let (id, body) = self.context.callees[0];
        let args = self.arguments(body, false);
        let result = self.call_and_await(id, body, &args)[0];
        self.call(self.context.host.note, &[result]);
        self.observe_slots();
        self.b.ins().return_(&[result]);
    }

    /// Only the marked version has this, so it draws from a copy of the random numbers.
    fn drive(&mut self, mut handle: Value, role: Role, owner: Owner) {
        if owner == Owner::Escapes {
            handle = self.call(self.context.host.launder, &[handle])[0];
        }
        let cleanup = (owner == Owner::DeferDestroy).then(|| self.b.coro().defer_destroy(handle));
        let (round, end) = (self.b.create_block(), self.b.create_block());
        self.b.ins().jump(round, &[]);
        self.b.switch_to_block(round);
        if self.random.clone().percent(50) {
            self.call(self.context.host.scramble, &[]);
        }
        if let Role::Generator(item) = role {
            let item = self.b.coro().next(handle, item, end);
            self.consume(item, round, end);
        } else {
            let (is_done, resume) = (self.b.coro().is_done(handle), self.b.create_block());
            self.b.ins().brif(is_done, end, &[], resume, &[]);
            self.b.switch_to_block(resume);
            self.b.coro().resume(handle);
            self.b.ins().jump(round, &[]);
        }
        self.b.switch_to_block(end);
        match cleanup {
            Some(cleanup) => self.b.coro().run_cleanup(cleanup),
            None => self.b.coro().destroy(handle),
        }
    }

    /// Shows an item to the host, which now and then wants no more.
    pub fn consume(&mut self, item: Value, more: Block, stop: Block) {
        self.b.ins().store(MemFlagsData::new().with_notrap(), item, self.memory, ITEM);
        let zero = self.b.ins().iconst(I64, 0);
        let answer = self.call(self.context.host.note, &[zero])[0];
        let wants_more = self.b.ins().band_imm_u(answer, 63);
        self.b.ins().brif(wants_more, more, &[], stop, &[]);
    }
}
