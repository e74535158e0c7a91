labels:
  ontology: EDAM-BIOIMAGING:alpha06
  terms:
    - 2D image
    - Time series
    - Image segmentation
    - Object tracking
