"""The same models in each framework. A framework is imported only when its backend is asked for."""
