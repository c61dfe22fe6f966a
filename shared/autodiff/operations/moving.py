"""Operations that move entries about. Each slope goes back to where its entry came from."""

from gradparity.shared.autodiff.operations.operation import Operation

MOVED = r"\bar x = \bar u \text{, moved back into place}"

# fmt: off
CAST = Operation("cast", "x, dtype", "np.asarray(x, dtype)[()]", ("g",), r"\bar x = \bar u",
                 frameworks="x", keeps_zero=True, tangents=("g",))
RESHAPE = Operation("reshape", "x, shape", "np.reshape(x, shape)", ("np.reshape(g, np.shape(x))",), MOVED,
                    tensorflow="tf.reshape(x, shape)", exact=True, keeps_zero=True, linear=True)
TRANSPOSE = Operation("transpose", "x", "x.T", ("g.T",), r"\bar x = \bar u^\top",
                      tensorflow="tf.transpose(x)", exact=True, linear=True)
PERMUTE = Operation("permute", "x, order", "np.transpose(x, order)", ("np.transpose(g, np.argsort(order))",), MOVED,
                    torch="x.permute(order)", tensorflow="tf.transpose(x, order)", exact=True, linear=True)
INDEX = Operation("index", "x, index", "x[index]", ("scatter(g, x, index)",),
                  r"\bar x_i = \sum_{j \text{ taken from } i} \bar u_j",
                  frameworks="pick(x, index)", noun="picked", exact=True, selects=True, keeps_zero=True, linear=True)
ASSIGN = Operation("assign", "x, y, index", "assign(x, index, y)", ("assign(g, index, 0)", "assigned(g, index, y)"),
                   r"\bar x = \bar u \text{ where kept}, \quad \bar y = \bar u \text{ where written}",
                   frameworks="write(x, index, y)", noun="written", exact=True, selects=True,
                   tangents=("assign(g, index, 0)", "assign(np.zeros(np.shape(x)), index, g)"))
STACK = Operation("stack", "x, axis", "np.stack(x, axis)", ("np.moveaxis(g, axis, 0)",), MOVED,
                  tensorflow="tf.stack(x, axis)", exact=True, joins=True, linear=True)
CONCATENATE = Operation("concatenate", "x, axis", "np.concatenate(x, axis)",
                        ("np.split(g, np.cumsum([np.shape(part)[axis] for part in x])[:-1], axis)",), MOVED,
                        tensorflow="tf.concat(x, axis)", exact=True, joins=True, linear=True)
