name: napari-cooc
display_name: Co-occurrence
categories: [Segmentation]
contributions:
  commands:
    - id: napari-cooc.discover
      title: Discover objects
      python_name: napari_cooc.ui.discover_widget:DiscoverWidget
    - id: napari-cooc.cosegment
      title: Segment common object
      python_name: napari_cooc.ui.cosegment_widget:CosegmentWidget
    - id: napari-cooc.read
      title: Open a saved result
      python_name: napari_cooc.ui.reader:get_reader
    - id: napari-cooc.table
      title: Open the table clip
      python_name: napari_cooc.ui.samples:load_table
    - id: napari-cooc.horses
      title: Open the horse images
      python_name: napari_cooc.ui.samples:load_horses
    - id: napari-cooc.nuclei
      title: Open the nuclei time-lapse
      python_name: napari_cooc.ui.samples:load_nuclei
    - id: napari-cooc.coins
      title: Open the photo of coins
      python_name: napari_cooc.ui.samples:load_coins
    - id: napari-cooc.immunohistochemistry
      title: Open the stained colon section
      python_name: napari_cooc.ui.samples:load_immunohistochemistry
  readers:
    # Not folders: napari would then ask which reader to use for every folder that is dropped.
    - command: napari-cooc.read
      filename_patterns: ["*result.json"]
  widgets:
    - command: napari-cooc.discover
      display_name: Discover objects
    - command: napari-cooc.cosegment
      display_name: Segment common object
  menus:
    napari/layers/segment:
      - command: napari-cooc.discover
      - command: napari-cooc.cosegment
  sample_data:
    - key: table
      display_name: Three objects on a table (video)
      command: napari-cooc.table
    - key: horses
      display_name: Horses (image set)
      command: napari-cooc.horses
    - key: nuclei
      display_name: Nuclei (16-bit time-lapse)
      command: napari-cooc.nuclei
    - key: coins
      display_name: Coins (photo, from scikit-image)
      command: napari-cooc.coins
    - key: immunohistochemistry
      display_name: Colon glands (immunohistochemistry, from scikit-image)
      command: napari-cooc.immunohistochemistry
