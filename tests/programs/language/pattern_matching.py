import ast
import operator

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
}


def calculate(node):
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](calculate(left), calculate(right))
    raise ValueError(f"unsupported: {ast.unparse(node)}")


for text in ("2 ** 100 - 1", "1.5 * (2 + 4)", "len('a')"):
    try:
        print(text, "=", calculate(ast.parse(text, mode="eval").body))
    except ValueError as error:
        print(error)
ast.literal_eval("{'a': [1, 2.0, None]}")
