// switchFiber ends with a jump, which the processor predicts better than a return to a different
// caller.
asm(R"(
  .text
  .globl switchFiber
  .hidden switchFiber
  .type switchFiber, @function
switchFiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
)");
