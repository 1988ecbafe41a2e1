"""Exports a seeded Keras CNN, which is channels-last. Run it as a program, apart from PyTorch."""

import sys

import keras
import tensorflow as tf
import tf2onnx
from keras import layers

keras.utils.set_random_seed(0)
image = keras.Input((None, None, 3))
x = layers.Conv2D(16, 3, strides=2, padding="same", activation="relu")(image)
for width in (32, 64):
    shortcut = layers.Conv2D(width, 1, strides=2)(x)
    x = layers.SeparableConv2D(width, 3, padding="same")(x)
    x = layers.Activation("swish")(layers.BatchNormalization()(x))
    x = layers.MaxPooling2D(3, strides=2, padding="same")(x)
    mean = layers.GlobalAveragePooling2D(keepdims=True)(x)
    gate = layers.Dense(width, activation="sigmoid")(mean)
    x = x * gate + shortcut
model = keras.Model(image, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))

signature = [tf.TensorSpec((None, None, None, 3), name="x")]
# With no optimisers, every convolution and pool keeps the two transposes around it.
tf2onnx.convert.from_keras(model, signature, output_path=sys.argv[1], optimizers={})
