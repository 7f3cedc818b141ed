import numpy as np

rng = np.random.default_rng(7)
matrix = rng.normal(size=(300, 300))
print(np.allclose(matrix @ np.linalg.inv(matrix), np.eye(300)))
print(np.linalg.eigvalsh(matrix @ matrix.T)[-1].round(4), np.abs(np.fft.rfft(matrix[0])).argmax())
np.save("matrix.npy", matrix)
print(np.load("matrix.npy", mmap_mode="r")[0, :2])
