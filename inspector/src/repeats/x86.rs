//! Decodes the x86-64 instructions at a sample.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register,
};

use super::Effects;
use crate::process::PodProcess;
use crate::sampler::Sample;

const CODE_BYTES: usize = 64;
const INSTRUCTIONS: usize = 10;
/// In the order of a sample's.
const REGISTERS: [Register; 17] = {
    use Register::*;
    [RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, RIP, R8, R9, R10, R11, R12, R13, R14, R15]
};
/// Programs also copy, compare and search in vector registers. The names of those instructions begin with these words.
const NO_ARITHMETIC: &str = "mov pcmp pmov ptest comis ucomis cvt pbroadcast punpck pminub pshuf zeroupper";
/// A sample comes just after a slow instruction, such as this.
const PAUSE: &[u8] = &[0xf3, 0x90];
/// How far below the stack pointer a function may keep variables.
const RED_ZONE: u64 = 128;

pub fn effects(process: &PodProcess, sample: &Sample) -> Effects {
    let waits_by_design = process.bytes(sample.instruction().wrapping_sub(PAUSE.len() as u64), PAUSE.len()) == PAUSE;
    let mut effects = Effects { waits_by_design, ..Effects::default() };
    // A register's value is known until an instruction writes to it.
    let (mut known, mut factory) = (sample.registers.map(Some), InstructionInfoFactory::new());
    let position = |register: Register| REGISTERS.iter().position(|it| *it == register.full_register());
    for instruction in likely_path(process, sample.instruction()) {
        let info = factory.info(&instruction);
        for memory in info.used_memory().iter().filter(|_| !instruction.is_stack_instruction()) {
            let value = |register: Register, _, _| match register {
                Register::DS | Register::ES | Register::SS | Register::CS => Some(0),
                _ => known[position(register)?],
            };
            let Some(address) = memory.virtual_address(0, value) else { continue };
            match sample.stack_pointer().wrapping_sub(address) {
                1..=RED_ZONE => effects.below_stack_pointer.push(address),
                _ if memory.base() == Register::RSP => {}
                _ if is_write(memory.access()) => effects.writes.push(address),
                _ => effects.reads.push(address),
            }
        }
        let written = || info.used_registers().iter().filter(|it| is_write(it.access())).map(|it| it.register());
        written().filter_map(position).for_each(|index| known[index] = None);
        let writes_unseen = written().any(|it| it.is_vector_register() || it.is_st() || it.is_mm());
        effects.computes_unseen |= writes_unseen && is_arithmetic(&instruction);
        effects.waits_by_design |= instruction.mnemonic() == Mnemonic::Pause;
    }
    effects
}

/// The instructions that run next, up to a call or a return. A branch is taken if it leads back, as a loop's does.
fn likely_path(process: &PodProcess, start: u64) -> Vec<Instruction> {
    let (mut path, mut next) = (Vec::new(), Some(start));
    while let Some(address) = next.take() {
        let code = process.bytes(address, CODE_BYTES);
        for instruction in
            Decoder::with_ip(64, &code, address, DecoderOptions::NONE).iter().take(INSTRUCTIONS - path.len())
        {
            path.push(instruction);
            let target = instruction.near_branch_target();
            match instruction.flow_control() {
                FlowControl::Next => continue,
                FlowControl::ConditionalBranch if target > instruction.ip() => continue,
                FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch => next = Some(target),
                _ => {}
            }
            break;
        }
    }
    path
}

fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn is_arithmetic(instruction: &Instruction) -> bool {
    let name = format!("{:?}", instruction.mnemonic()).to_ascii_lowercase();
    let last_two = [1, 2].map(|back| instruction.op_register(instruction.op_count().saturating_sub(back)));
    let only_clears = name.contains("xor") && last_two[0] == last_two[1];
    !only_clears && !NO_ARITHMETIC.split(' ').any(|start| name.trim_start_matches('v').starts_with(start))
}
