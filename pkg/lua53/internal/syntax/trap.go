package syntax

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/number"
)

// Helper names something that the runtime does for compiled code.
type Helper uint8

// The helpers that the tree calls. Those below Tick are the values of number.Op.
const (
	Tick    = Helper(number.Not) + 1 + iota // () may end the call
	Bound                                   // (v, role) gives a numeric loop's bound as a float
	Globals                                 // () gives the table of globals
	Created                                 // (v) finishes and gives a new table or closure
	Record                                  // (name, value, ...) gives a new table
	Key                                     // (k) gives what stands for a key until Created
	Extend                                  // (t, i, ...) gives a copy of t with the values from index i on
	Set                                     // (t, k, v) is t[k] = v
	Concat                                  // takes a whole chain

	// These take over one of gopher-lua's instructions, with its operands.
	Index     // A = B[C]
	Method    // A, A+1 = B[C], B
	GetGlobal // A = _G[B]
	SetGlobal // _G[B] = A
	SetField  // A[B] = C
	Equal     // jumps if B == C is as A says
	Less      // the same for B < C
	LessEqual // and for B <= C
	Loop      // calls the iterator A for C values, and jumps unless it has ended
)

// Trap is an instruction that the runtime carries out.
//
// In its place, the code compares its first constant with its second. That makes
// gopher-lua call the first one's Type method, and so the runtime, at a fraction
// of the cost of calling a function.
type Trap struct {
	Helper Helper
	// A is a register, and B and C are registers or, from FirstConstant on, constants.
	// A call has its result in A, and arguments in the B-1 registers after it: all of them if B is 0.
	A    uint8
	B, C int32
	// The indexes of the instructions that may follow. Next is 0 for one that is no trap.
	Next, Jump int32
}

// FirstConstant is the operand that means a function's first constant.
const FirstConstant = 1 << 8

// gopher-lua's instructions have, from the top, 6 bits of opcode, 8 of A, 9 of C and 9 of B.
// Bx is C and B together.
const (
	opcodeShift, aShift, cShift = 26, 18, 9
	operandMask, bxMask         = 1<<cShift - 1, 1<<aShift - 1

	trapCode = uint32(lua.OP_EQ)<<opcodeShift | (FirstConstant+1)<<cShift | FirstConstant
)

// jumpTarget gives the instruction that follows a jump. The compiler turns one of no distance into a NOP.
func jumpTarget(code []uint32, pc int) int32 {
	if int(code[pc]>>opcodeShift) == lua.OP_NOP {
		return int32(pc + 1)
	}
	return int32(pc+1) + int32(code[pc]&bxMask) - bxMask>>1
}

// setTraps gives a function's traps, by the index of their instructions.
func (w *lowering) setTraps(proto *lua.FunctionProto) []Trap {
	traps := make([]Trap, len(proto.Code))
	calling := map[uint8]Helper{} // by register, from the loading of a helper's marker until its call
	for pc, code := range proto.Code {
		t := Trap{A: uint8(code >> aShift), B: int32(code & operandMask), C: int32(code >> cShift & operandMask)}
		t.Next = int32(pc + 1)
		isTrap := true
		switch opcode := int(code >> opcodeShift); opcode {
		case lua.OP_LOADK:
			marker, _ := proto.Constants[code&bxMask].(lua.LString)
			helper, ok := w.helpers[string(marker)]
			// A tick needs no second instruction, and its marker's place is the runtime's.
			if isTrap = ok && helper == Tick; isTrap {
				t.Helper, t.Next = Tick, t.Next+1
			} else if ok {
				calling[t.A] = helper
			}
		case lua.OP_CALL:
			t.Helper, isTrap = calling[t.A]
			delete(calling, t.A)
		case lua.OP_GETTABLE, lua.OP_GETTABLEKS:
			t.Helper = Index
		case lua.OP_SELF:
			t.Helper = Method
		case lua.OP_GETGLOBAL:
			t.Helper, t.B = GetGlobal, FirstConstant+int32(code&bxMask)
		case lua.OP_SETGLOBAL:
			t.Helper, t.B = SetGlobal, FirstConstant+int32(code&bxMask)
		case lua.OP_SETTABLEKS: // a constructor's table is gopher-lua's until Created
			t.Helper, isTrap = SetField, calling[t.A-1] != Created
		case lua.OP_EQ, lua.OP_LT, lua.OP_LE:
			t.Helper, t.Next, t.Jump = Equal+Helper(opcode-lua.OP_EQ), t.Next+1, jumpTarget(proto.Code, pc+1)
		case lua.OP_TFORLOOP: // the body starts with a filler
			t.Helper, t.Next, t.Jump = Loop, t.Next+1, jumpTarget(proto.Code, pc+1)+1
		default:
			isTrap = false
		}
		if isTrap {
			traps[pc], proto.Code[pc] = t, trapCode
		}
	}
	return traps
}

// Runtime gives the value whose Type method carries out the traps of one function.
type Runtime func(traps []Trap, constants []lua.LValue) lua.LValue

// Link gives the chunk's code for one state.
func (c *Chunk) Link(runtime Runtime) *lua.FunctionProto { return c.link(c.proto, runtime) }

func (c *Chunk) link(shared *lua.FunctionProto, runtime Runtime) *lua.FunctionProto {
	proto := *shared
	// Every function starts with a tick, so that is its first constant. It may lack a second.
	proto.Constants = slices.Concat(proto.Constants, []lua.LValue{lua.LNil})
	proto.Constants[0] = runtime(c.traps[shared], proto.Constants)
	proto.FunctionPrototypes = slices.Clone(proto.FunctionPrototypes)
	for i, inner := range proto.FunctionPrototypes {
		proto.FunctionPrototypes[i] = c.link(inner, runtime)
	}
	return &proto
}
